/* The daemon's root cgroup in each hierarchy, beneath which each sandbox gets a cgroup.
 *
 * Nothing is made or changed outside the cgroups that the daemon was started in. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT
};
#define CONTROLLERS 4

struct cgroup_root {
    int version;
    /* The root cgroup in each controller's hierarchy. Some or all may be the same folder. Only the
     * two CPU controllers can be missing, and are then NULL. */
    char *folders[CONTROLLERS];
};

/* Creates the root cgroup, and removes what a daemon with the same `instance` left in it. On v2
 * this moves the process into a leaf, so call it before starting threads or children. Where this
 * host or user can have no cgroups, it succeeds with *out NULL and says why in `err`. It fails for
 * a shortage of memory or descriptors, since a passing shortage must not turn cgroups off. */
int cgroup_root_open(const char *instance, struct cgroup_root **out, struct error *err);
/* Call it when every sandbox's cgroup is gone. */
void cgroup_root_close(struct cgroup_root *root);

/* Whether this is a v2 host on which the process has not been given a cgroup of its own. */
bool cgroup_root_needs_delegation(void);

/* Kills whatever is in one cgroup and removes it. False means "not yet: try again shortly". */
bool cgroup_root_remove_child(const char *folder);
