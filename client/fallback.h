/* Tells the user when there are no cgroups, so that sampling and rlimits hold the limits. */
#pragma once

#include "proto/json.h"

/* From a session's welcome. A file in the user's state folder records that they were told. */
void fallback_tell_once(const struct json *welcome);
/* Asks the daemon if one is running, and otherwise looks at what one would find. */
void fallback_tell_if_expected(void);
