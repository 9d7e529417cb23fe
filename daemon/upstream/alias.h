/* The Python identifiers of servers and tools. */
#pragma once

#include "base/strv.h"

/* A lower-case identifier for `name` that is not yet in `taken`. It is added there, and owned by
 * it. `get-sum` is `get_sum`, and the next name that comes to the same is `get_sum_2`. */
const char *alias_take(struct strv *taken, const char *name);
