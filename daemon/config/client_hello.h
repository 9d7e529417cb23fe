/* The first message of a connection, parsed. It holds what the client says about itself, so none
 * of it is trusted. A member that is missing or has the wrong type is NULL, 0 or false. */
#pragma once

#include "proto/json.h"

struct client_hello {
    struct json *params; /* owns all that the other members point to */
    int64_t protocol;

    /* For the session. */
    const char *profile;
    const char *folder;        /* the host folder to mount as /workspace */
    const struct json *mounts; /* more folders, each "path" or "path:target" */
    const char *keep;          /* the name of a kept workspace */
    int64_t join;              /* the id of a live session, whose workspace it visits */
    const struct json *env;
    const char *cwd;
    const struct json *limits;
    const char *resume; /* the token of a session with an earlier daemon */

    /* For MCP. A shim that reconnects repeats the first three from its client's handshake. */
    const char *revision;
    const struct json *client;
    const struct json *capabilities;
    const char *output;

    bool is_control; /* for sandboxctl's methods, instead of MCP */
    /* With `keep`: if that workspace is in use, share it with whatever folder and limits it has. */
    bool visit;
    bool must_exist; /* with `keep`: do not create it */
    bool read_only;  /* of `folder` */
    bool is_project; /* `folder` comes from --project, so the session can do without it */
    bool is_root;    /* and from the client's roots, after the handshake */
    bool is_doctor;
    bool streams_input;
    bool wants_cwd;      /* to be told in which folder a command ends */
    bool is_agent_shell; /* it stands in for a client's own shell, and that client keeps the time */
};

/* Takes over `params`, which may be NULL. */
struct client_hello *client_hello_parse(struct json *params);
struct client_hello *client_hello_copy(const struct client_hello *hello);
void client_hello_drop_folder(struct client_hello *hello);
/* NULL is allowed. */
void client_hello_free(struct client_hello *hello);
