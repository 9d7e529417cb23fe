#include "base/free_space.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/units.h"

#define VALID_FOR     1.0 /* seconds */
#define DEFAULT_SHARE 20
/* The disk is measured again after this fraction (1/N) of the spare room is written, since callers
 * count only roughly. */
#define ALLOWANCE_SHARE 8

uint64_t free_space_reserved(const struct free_space *space, uint64_t disk_size)
{
    uint64_t share = disk_size / DEFAULT_SHARE;
    return space->is_default && share < space->min_free ? share : space->min_free;
}

static int measure(struct free_space *space, uint64_t bytes, struct error *err)
{
    struct statvfs disk;
    space->allowance = 0;
    /* Some file systems report no size. There, as with a missing folder, the check passes and the
     * write itself may fail. */
    if (statvfs(space->folder, &disk) < 0 || disk.f_blocks == 0)
        return 0;
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    uint64_t kept = free_space_reserved(space, (uint64_t)disk.f_blocks * disk.f_frsize);
    if (available < kept + bytes)
        return error_set(err, ENOSPC,
                         "the disk that holds %s is too full: %s is free, and min_free keeps %s; "
                         "free some space (`sandboxctl audit prune` deletes old runs), or lower "
                         "min_free",
                         space->folder, units_size(available).text, units_size(kept).text);
    space->allowance = (available - kept - bytes) / ALLOWANCE_SHARE;
    space->valid_until = clock_now() + VALID_FOR;
    return 0;
}

int free_space_claim(struct free_space *space, uint64_t bytes, struct error *err)
{
    if (bytes >= space->allowance || clock_now() >= space->valid_until)
        return measure(space, bytes, err);
    space->allowance -= bytes;
    return 0;
}

void free_space_note(struct free_space *space, uint64_t bytes)
{
    space->allowance -= bytes < space->allowance ? bytes : space->allowance;
}
