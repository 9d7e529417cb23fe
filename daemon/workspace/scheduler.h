/* Starts a workspace's queued runs when the queue, the sandbox and the run hooks all allow it. */
#pragma once

#include "daemon/workspace/history.h"
#include "daemon/workspace/lifecycle.h"

extern const struct lifecycle_handlers scheduler_handlers;

struct scheduler *scheduler_new(struct workspace *workspace);
/* The queue must be empty. */
void scheduler_free(struct workspace *workspace);
struct history *scheduler_history(const struct workspace *workspace);

/* The queue must not be full. */
void scheduler_submit(struct run *run);
/* Takes in a long-lived run whose processes a run that is still going has started. */
void scheduler_adopt(struct run *run);
/* For a run that was submitted with `entry.blocked`. */
void scheduler_unblock(struct run *run);
/* Takes a run that has not started out of the queue. */
void scheduler_withdraw(struct run *run);
/* `sandbox_lost` is the reason if the sandbox was lost, and otherwise NULL. */
void scheduler_end_run(struct run *run, const char *sandbox_lost);
/* Adds "sandbox", "running" and "queued" to a row of `sandboxctl sessions`. */
void scheduler_describe(const struct workspace *workspace, struct json *row);
