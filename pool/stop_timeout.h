/* How long a guest is given to confirm that a stopped run has ended.
 *
 * Killing the sandbox loses the session's files, so only time in which the guest could have
 * answered counts: not time in which it waited for a CPU or a disk, or in which the daemon did not
 * run. */
#pragma once

#include <stdbool.h>

#include "pool/sandbox.h"

struct stop_timeout {
    double responsive; /* seconds in which the guest could have answered */
    double waited;     /* seconds in which the daemon listened */
};

/* Call it after each `interval`, however late that is. Resumes an init that has been stopped, and
 * helps one that gets none of the CPU quota. */
bool stop_timeout_expired(struct stop_timeout *timeout, struct sandbox *sandbox, double interval);
