/* A client's connection to the daemon: finding the socket, starting a daemon, saying hello.
 * Everything here blocks. A zeroed struct with `fd` -1 is closed, and can be opened. */
#pragma once

#include <sys/types.h>

#include "proto/lines.h"

struct connection {
    int fd;
    /* Chosen at the first open and then kept: moving from the system service to a daemon of the
     * user's own would change the policy and the audit. */
    char *path;
    struct lines lines;
    bool outdated; /* the daemon has been running since before an upgrade */
};

#define autoconnection CLEANUP(connection_free)

/* Fails with -ECONNREFUSED if no daemon is running and none may be started. */
int connection_open(struct connection *connection, const struct json *hello, bool start_daemon,
                    struct json **welcome, struct error *err);
/* Closes the socket, and remembers the path. */
void connection_close(struct connection *connection);
void connection_free(struct connection *connection);

/* These two free the message, or the params. */
int connection_send(struct connection *connection, struct json *message, struct error *err);
int connection_ask(struct connection *connection, const char *method, struct json *params,
                   struct json **result, struct error *err);
/* Waits for one message. -EINTR if a signal came first. */
int connection_receive(struct connection *connection, struct json **message, struct error *err);

/* The absolute path in a --workspace option. */
char *connection_workspace_folder(const char *workspace);
/* The hello of a session, with this process's settings. `workspace` is DIR or DIR:ro. */
struct json *connection_session_hello(const char *profile, const char *workspace);
struct json *connection_control_hello(void);
/* Prints what the daemon warns of in its welcome. */
void connection_show_warnings(const struct json *welcome);
