/* Work that could block, done off the event loop: on one thread, in the order of submission. The
 * loop keeps running until every item is done. An empty queue does not keep it running. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/list.h"

struct event_base;
struct work_queue;

/* From submission until `done`, the owner may touch only `unwanted`. */
struct work_item {
    /* Called on the thread. Its return value is stored in `result`, and its message in `err`. */
    int (*work)(void *context, struct error *err);
    /* Called from the loop, exactly once, and never from inside work_queue_submit(). */
    void (*done)(void *context);
    void *context;
    atomic_bool unwanted; /* if it has not begun, it is skipped, with -ECANCELED */
    int result;
    struct error err;
    TAILQ_ENTRY(work_item) link; /* private */
};

struct work_queue *work_queue_new(struct event_base *loop, struct error *err);
/* No item may be pending. NULL is allowed. */
void work_queue_free(struct work_queue *queue);
void work_queue_submit(struct work_queue *queue, struct work_item *item);
