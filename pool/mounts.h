/* The host paths that a spec shows inside its sandbox, checked once for every runtime. */
#pragma once

#include <sys/types.h>

#include "pool/pool_env.h"
#include "pool/spec.h"

#define MOUNTS_MAX 64

struct mount_entry {
    char *source; /* with symlinks resolved */
    char *target;
    bool is_folder;
    bool is_workspace; /* the user's folder, whose ids have to be mapped */
    bool writable;     /* only the workspace and the storage's folders can be */
    uid_t uid;
    gid_t gid;
};

struct mounts {
    struct mount_entry entries[MOUNTS_MAX];
    size_t count;
};

/* The folders of a sandbox that a storage on disk can hold. Ends with NULL. */
extern const char *const mounts_stored[];
bool mounts_is_stored(const struct spec *spec, const char *target);
/* Where the spec's storage holds `target`, or NULL if it does not. */
char *mounts_stored_source(const struct spec *spec, const char *target);

/* The two paths of one of a spec's `mounts`. The caller frees them. */
void mounts_parse(const char *entry, char **source, char **target);
/* Adds the spec's `mounts`, its workspace folder and its storage's folders. */
int mounts_add_spec(struct mounts *mounts, const struct pool_env *pool_env, const struct spec *spec,
                    struct error *err);
/* Fills `out` with the mounts to make, in order: with host_path, the workspace folder is at its own
 * path. `out` borrows the strings of `mounts`, and is not to be freed. */
int mounts_arrange(struct mounts *out, const struct mounts *mounts, const struct spec *spec,
                   struct error *err);
/* Adds one read-only mount, unless it is there already. Fails if another has that target. */
int mounts_add(struct mounts *mounts, const struct pool_env *pool_env, const char *source,
               const char *target, struct error *err);
/* The one with this target, or NULL. */
const struct mount_entry *mounts_find(const struct mounts *mounts, const char *target);
/* Whether this path in the sandbox is at or beneath one of the targets. */
bool mounts_cover(const struct mounts *mounts, const char *path);
void mounts_free(struct mounts *mounts);
