/* Mounts a toolchain read-only, without what a sandbox must not see: a folder that code can write
 * to or redirect, a home folder as a whole, and the credentials that toolchains keep. */
#pragma once

#include "pool/mounts.h"

struct toolchains_mounts {
    const struct pool_env *pool_env;
    struct mounts *mounts;
    struct strv homes; /* with links resolved */
};

/* Whether every sandbox sees this path already. */
bool toolchains_mounts_is_system(const char *path);
/* Whether the default rules for a workspace refuse this place, as /usr or a dot-folder at home. */
bool toolchains_mounts_is_never_workspace(const char *real);
/* Whether code can change what the path leads to, through any link on the way. */
bool toolchains_mounts_is_writable(const struct mounts *mounts, const char *path);
/* Whether the folder holds more than one toolchain, as a home folder and ~/.local do. */
bool toolchains_mounts_is_shared(const struct toolchains_mounts *shown, const char *folder);
/* Shows a file or a folder at its own path. Returns NULL, or why it is left out. */
const char *toolchains_mounts_add(struct toolchains_mounts *shown, const char *path);
