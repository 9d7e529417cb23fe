/* The time that counts towards a run's timeout.
 *
 * A wait for a person's approval or for a slow reader of the output does not count, except for the
 * time that the code spends running during it. */
#pragma once

#include <stdbool.h>

#include "pool/sandbox.h"

struct stopwatch {
    const struct sandbox *sandbox;
    unsigned holds; /* approvals that the run's inner calls wait for */
    bool active;    /* the guest last saw the code do something other than wait */
    double counted; /* seconds */

    /* At the last reading. */
    double time;
    double paused;
    double cpu; /* negative if the sandbox's was not read, or is not the run's own */
};

void stopwatch_start(struct stopwatch *watch, const struct sandbox *sandbox);
/* Brings `counted` up to date, and returns it. `alone`: no other call shares the sandbox. */
double stopwatch_read(struct stopwatch *watch, bool alone);
