/* The host paths that a spec shows inside its sandbox, checked once for every runtime. */
#pragma once

#include "pool/site.h"
#include "pool/spec.h"

#define MOUNTS_MAX 64

struct mount_entry {
    char *source; /* with symlinks resolved */
    char *target;
    bool is_folder;
    bool is_workspace; /* all others are read-only */
};

struct mounts {
    struct mount_entry entries[MOUNTS_MAX];
    size_t count;
};

#define automounts CLEANUP(mounts_free)

/* Adds the spec's `mounts`, and its workspace folder if it has one. */
int mounts_add_spec(struct mounts *mounts, const struct site *site, const struct spec *spec,
                    struct error *err);
/* Adds one read-only mount, unless that target is already covered. */
int mounts_add(struct mounts *mounts, const struct site *site, const char *source,
               const char *target, struct error *err);
void mounts_free(struct mounts *mounts);
