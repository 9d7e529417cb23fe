/* The commands that destroy files or history, which policy asks about in a mounted folder. */
#pragma once

#include "base/pattern.h"

/* Compiled on first use, and kept. */
/* The list ends with NULL. */
const struct pattern *const *policy_builtin_pattern(void);
