/* Docker from a snap, which Ubuntu's installer offers. It has a root file system and a /tmp of its
 * own, and its AppArmor profile can refuse hidden folders in a home, and no-new-privileges. */
#pragma once

#include "proto/json.h"

#define SNAP_ADVICE                                                                                \
    "this Docker is a snap, which does not see the host's /tmp, /usr, /opt, /srv or /var/lib, "    \
    "and may refuse a home's hidden folders and containers that forbid new privileges; install "   \
    "Docker with apt (the package docker.io) in its place, or set the profile's \"runtime\" to "   \
    "podman or bwrap"

/* `report` is that of `docker info`. */
bool snap_is_engine(const struct json *report);
/* Whether this path is the host's in a snap too. Any other is missing there, or is another folder.
 */
bool snap_sees(const char *path);
/* Whether a container's failure to start is of a kind that confinement causes. */
bool snap_may_have_caused(const char *failure);
