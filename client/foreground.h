/* One call run from a terminal: its output as it comes, Ctrl-C to stop it, and its exit status. */
#pragma once

#include "client/mount_option.h"
#include "client/project.h"
#include "client/verb.h"

/* clang-format off */
/* The options that choose a workspace. */
#define WORKSPACE_OPTIONS                                                                          \
    {"--profile", "NAME", "use this profile of the config", NULL},                                 \
    {"--workspace", "DIR[:ro]", "mount this folder as /workspace", NULL},                          \
    OPTION_PROJECT,                                                                                \
    OPTION_MOUNT,                                                                                  \
    {"--keep", "NAME", "run in the kept workspace of this name", NULL}

/* The options of every verb that runs a call in the foreground. */
#define FOREGROUND_OPTIONS                                                                         \
    {"--timeout", "TIME", "stop it after this long (30s unless the profile says otherwise)", NULL}, \
    WORKSPACE_OPTIONS,                                                                             \
    {"--json", NULL, "print the result as JSON, and not the output as it comes", NULL}
/* clang-format on */

/* Takes over `arguments`. Returns the exit status. */
int foreground_call(const struct options *options, const char *tool, struct json *arguments);
/* Reads a file, or with "-" stdin, that has to fit in a message. */
int foreground_read(const char *path, struct buf *out, struct error *err);

/* The steps of foreground_call() that other verbs share. */
/* The hello for WORKSPACE_OPTIONS. The caller frees it, also after a failure. */
int foreground_hello(const struct options *options, struct json **hello, struct error *err);
/* Makes the call, and relays its streams. With `passes_signals`, SIGINT and SIGTERM go to its
 * processes. Returns 0 with a reply, and otherwise the exit status, having said why. */
int foreground_await(struct connection *connection, const char *tool, const struct json *arguments,
                     bool passes_signals, struct json **reply);
/* Says once what a run is waiting for, such as an image or an approval. */
void foreground_show_wait(const struct json *notification, bool *told);
/* Prints the error and the notices unless `quiet`, and returns the exit status. */
int foreground_conclude(const struct json *reply, bool quiet);
