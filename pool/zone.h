/* The time zone that a sandbox gets: the profile's TZ, or the daemon's, or /etc/localtime. */
#pragma once

#include "base/buf.h"
#include "pool/spec.h"

#define ZONE_FOLDER "/usr/share/zoneinfo"

struct zone {
    char *name;       /* a value for TZ; NULL for a file that is not in a zoneinfo folder */
    struct buf rules; /* the host's TZif file; empty if there is none, as for "JST-9" */
};

#define autozone CLEANUP(zone_free)

/* Reads the host's setting each time, so that new sandboxes follow a host that has changed its
 * zone. */
struct zone zone_find(const struct spec *spec);
void zone_free(struct zone *zone);
