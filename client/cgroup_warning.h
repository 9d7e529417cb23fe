/* Warns the user when there are no cgroups, so that only sampling and rlimits enforce the
 * limits. */
#pragma once

#include "proto/json.h"

/* Warns if the daemon's welcome says so. A file in the state folder prevents a second warning. */
void cgroup_warning_once(const struct json *welcome);
/* Asks the daemon if one is running, and otherwise checks whether a new one would get cgroups. */
void cgroup_warning_if_expected(void);
