/* How much can run at once. */
#pragma once

#include <stddef.h>

/* The cores that this process may run on; at least 1. */
size_t cpus_available(void);
