/* What a sandbox needs from the host's file system: its mounts and, without an engine, its Python.
 * Paths that the user named may be on a hung mount, so those are resolved off the event loop. */
#pragma once

#include "base/offload.h"
#include "pool/mounts.h"

struct host_paths {
    struct mounts mounts;
    char *python;
    bool python_is_projects; /* the project's .venv chose it, and it is not the system's */
    struct json *toolchains; /* for the guest's SETUP; NULL without that setting */
};

/* Takes over `paths`, which is NULL if there is a `failure`. */
typedef void host_paths_resolved(void *context, struct host_paths *paths, const char *failure);

/* Returns the work that is under way; or NULL, having called `done` already. */
struct offload *host_paths_resolve(const struct pool_env *pool_env, const struct spec *spec,
                                   host_paths_resolved *done, void *context);
/* NULL is allowed. */
void host_paths_free(struct host_paths *paths);
