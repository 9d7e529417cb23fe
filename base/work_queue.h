/* Work that could block, done off the event loop: on one thread, in the order of submission.
 * The loop keeps running until every errand is done, and holds nothing of ours otherwise. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/list.h"

struct event_base;
struct errands;

/* Its owner leaves it alone, but for `unwanted`, from submission until `done`. */
struct errand {
    /* On the thread. What it returns is kept in `result`, and `err` is for its words. */
    int (*work)(void *context, struct error *err);
    /* On the loop, exactly once, and never from inside errands_submit(). */
    void (*done)(void *context);
    void *context;
    atomic_bool unwanted; /* if it has not begun, it is skipped, with -ECANCELED */
    int result;
    struct error err;
    TAILQ_ENTRY(errand) link; /* private */
};

struct errands *errands_new(struct event_base *loop, struct error *err);
/* None is under way. Takes NULL. */
void errands_free(struct errands *errands);
void errands_submit(struct errands *errands, struct errand *errand);
