/* One piece of work that may never return, such as a stat of a path on a hung mount. It has a
 * thread of its own, so it holds up nothing else, and it can be abandoned. */
#pragma once

#include "base/error.h"

struct event_base;
struct offload;

/* The job owns all that `work` reads, since abandoned work can outlive whoever started it. */
struct offload_type {
    void (*work)(void *job); /* on the thread */
    void (*free)(void *job); /* called exactly once, on the loop or on the thread */
};

/* Takes over `job`, also on failure. `done` is called from the loop, and then the job and the
 * offload are freed. */
struct offload *offload_start(struct event_base *loop, const struct offload_type *type, void *job,
                              void (*done)(void *context, void *job), void *context,
                              struct error *err);
/* `done` will not be called. NULL is allowed. */
void offload_abandon(struct offload *offload);
