/* The environment and working folder that upstream servers are started with.
 *
 * They are the client's if it has the daemon's uid, and otherwise the daemon's own. Servers run on
 * the host, so nothing here points into a folder that the client's sandbox can write. The struct
 * only borrows what it points to. */
#pragma once

#include "proto/json.h"

struct client_env {
    bool owner;
    const struct json *env; /* the client's, or NULL */
    const char *cwd;        /* likewise */
    const char *writable;   /* the host folder that its sandbox can change, or NULL */
};

/* `env` and `cwd` are the client's, and may be NULL. */
struct client_env client_env_of(bool owner, const struct json *env, const char *cwd,
                                const char *writable);

/* The client's value, or else the daemon's, or else NULL. */
const char *client_env_variable(const struct client_env *client_env, const char *name);
/* The same for a ${VAR}, but never from an environment that the daemon inherited from whichever
 * client happened to start it. */
const char *client_env_secret(const struct client_env *client_env, const char *name);
void client_env_note_started_by_client(void);
bool client_env_is_writable(const struct client_env *client_env, const char *path);
/* The caller frees what these return. */
char *client_env_folder(const struct client_env *client_env);
/* Expands a leading "~/" and anchors a relative path at the client's working folder. */
char *client_env_absolute(const struct client_env *client_env, const char *path);
/* The file that the owner's MCP_SERVERS_CONFIG names, or NULL. */
char *client_env_servers_file(const struct client_env *client_env);
/* The folder, of those that installers use and shells add to PATH, that has `program`; or NULL. */
char *client_env_install_folder(const struct client_env *client_env, const char *program);
/* The few variables that every server gets, as an object. */
struct json *client_env_environment(const struct client_env *client_env);
