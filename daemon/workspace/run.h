/* A call that needs its workspace's sandbox, from the time that it is queued. See scheduler.h. */
#pragma once

#include "daemon/call/call.h"
#include "daemon/workspace/queue.h"

struct sandbox;

/* It is the first member of its owner's struct. */
struct run {
    struct queue_entry entry;
    struct workspace *workspace;
    struct call *call;
    /* Its turn has come. The owner starts a job, and calls scheduler_end_run() when that ends. */
    void (*start)(struct run *run, struct sandbox *sandbox);
    /* It has left the queue, whether or not it started. The owner frees it, and finishes the call.
     */
    void (*finish)(struct run *run);

    /* Private. */
    size_t hooks_ended;
    char *sandbox_lost;
};
