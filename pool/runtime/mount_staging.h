/* Puts a root daemon's mounts where the unprivileged launcher can reach them.
 *
 * The launcher runs as nobody, who cannot pass through /root or a private folder, and who must not
 * own what the sandbox writes to the host. So while it is still root, the child takes a mount
 * namespace of its own and attaches each source under /tmp there, the workspace with its owner's
 * ids mapped to nobody's. The host's mounts are not touched. */
#pragma once

#include "pool/mounts.h"

struct mount_staging {
    const struct mounts *mounts;
    char paths[MOUNTS_MAX][16]; /* where each source will be */
    char uid_map[32];
    char gid_map[32];
};

int mount_staging_plan(struct mount_staging *staging, const struct mounts *mounts,
                       struct error *err);
/* For `prepare` in struct spawn. */
const char *mount_staging_enter(const void *staging);
/* Maps a detached mount's owner to nobody, as for the workspace. Returns -1 with errno set. */
int mount_staging_map_owner(int tree);
