/* All the daemon's workspaces. It puts each one together, and frees it. */
#pragma once

#include "daemon/workspace/workspace.h"

struct registry {
    struct env *env;
    struct pool *pool;
    struct workspace_list all;
};

/* Gives `member` a new workspace. An `id` other than 0 gets the files that were parked under it. */
struct workspace *registry_join(struct registry *registry, struct profile *profile, int64_t id,
                                struct workspace_member *member);
/* Frees the workspace, which must have no calls. Its member can still get notices during this. */
void registry_leave(struct registry *registry, struct workspace *workspace);
