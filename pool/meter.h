/* What one call has used, and which limits that breaches.
 *
 * The kernel's counters are for the whole sandbox. They are a call's own while it runs alone; when
 * calls overlap, the guest reports the usage of each call's processes. */
#pragma once

#include "pool/breach.h"
#include "pool/sandbox.h"

struct meter {
    struct sandbox *sandbox;
    const struct channel *channel;
    double cpu_limit; /* seconds; 0 is none */
    struct counters at_start;

    /* What the guest has reported so far; negative if nothing. */
    double guest_cpu;
    int64_t peak_memory;
    int64_t tasks;
};

void meter_start(struct meter *meter, struct sandbox *sandbox, const struct channel *channel,
                 double cpu_limit);
/* Takes in a USAGE or DONE message. */
void meter_update(struct meter *meter, const struct json *usage);
/* Whether the call has exceeded a limit that the kernel does not enforce. */
bool meter_exceeded(const struct meter *meter, struct breach *breach);
/* Adds what the kernel refused during the call, and returns the CPU seconds that it used, or a
 * negative number if nobody measured them. `done` is NULL if the sandbox was lost. */
double meter_finish(struct meter *meter, const struct json *done, bool killed,
                    struct breaches *breaches);
