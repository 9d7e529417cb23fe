/* Deleting old records. It is slow work, for a process other than the daemon: it takes the write
 * lock for a millisecond or two at a time, so calls go on meanwhile. */
#pragma once

#include "db/database.h"

struct audit_bounds {
    double age;    /* seconds; 0 is any */
    uint64_t size; /* bytes of the database in use; 0 is any */
};

/* Deletes the oldest runs, with all that refers to them, until the rest are within bounds. A run
 * that has not ended stays. Returns how many went, or -errno. */
int64_t audit_prune(const char *path, const struct audit_bounds *bounds, struct error *err);
