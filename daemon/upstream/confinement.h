/* The sandbox that a server's entry asks for, with its keys "sandbox" and "workspace". Whether the
 * profile exists and allows the folder is decided at each start. */
#pragma once

#include "daemon/upstream/client_env.h"

struct confinement {
    char *profile;
    char *folder; /* the host folder that is its /workspace, with links resolved; or NULL */
    bool read_only;
    /* The client's variables that say where toolchains and definitions are. They are for the
     * daemon, and the server does not get them. */
    struct json *variables;
};

/* Fails if "sandbox" is not a name, or if another key looks as if it was meant to be that one. */
int confinement_check_entry(const struct json *entry, struct error *err);

/* `workspace` is PATH or PATH:ro, or NULL. This reads paths, so it is not for the loop's thread. */
struct confinement *confinement_new(const char *profile, const char *workspace, const char *command,
                                    const struct client_env *client_env, struct error *err);
/* NULL is allowed. */
void confinement_free(struct confinement *confinement);

/* Where in the sandbox a server starts that has no "cwd". */
const char *confinement_start_folder(const struct confinement *confinement,
                                     const struct client_env *client_env);
/* Adds to an object what tells this sandbox from another. */
void confinement_identify(const struct confinement *confinement, struct json *identity);
