/* Work that could block, done off the event loop: on one thread, in the order of submission.
 * The loop keeps running until every errand is done, and holds nothing of ours otherwise. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/list.h"

struct event_base;
struct work_queue;

/* Its owner leaves it alone, but for `unwanted`, from submission until `done`. */
struct work_item {
    /* On the thread. What it returns is kept in `result`, and `err` is for its words. */
    int (*work)(void *context, struct error *err);
    /* On the loop, exactly once, and never from inside work_queue_submit(). */
    void (*done)(void *context);
    void *context;
    atomic_bool unwanted; /* if it has not begun, it is skipped, with -ECANCELED */
    int result;
    struct error err;
    TAILQ_ENTRY(work_item) link; /* private */
};

struct work_queue *work_queue_new(struct event_base *loop, struct error *err);
/* None is under way. Takes NULL. */
void work_queue_free(struct work_queue *queue);
void work_queue_submit(struct work_queue *queue, struct work_item *item);
