/* Whether a disk has room for new work, given the space that `min_free` keeps on it.
 *
 * The disk is asked once a second, and sooner if what has been written since could matter, so a
 * check usually costs one read of the clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct free_space {
    const char *folder; /* borrowed */
    uint64_t min_free;
    bool is_default; /* then no more than a twentieth of the disk is kept */

    /* Private; they start as zero. */
    double valid_until;
    uint64_t allowance; /* what may be written before the disk is asked again */
};

/* The bytes to keep free on a disk of this size. */
uint64_t free_space_reserved(const struct free_space *space, uint64_t disk_size);
/* Returns 0 if about `bytes` may be written, and counts them; otherwise -ENOSPC. */
int free_space_claim(struct free_space *space, uint64_t bytes, struct error *err);
/* Counts bytes that are written whether or not there is room. */
void free_space_note(struct free_space *space, uint64_t bytes);
