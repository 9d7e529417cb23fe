/* Starts and stops the podman machine, if that is what Podman's connection leads to.
 *
 * Podman words its failures differently in each version, so what a step did is learnt by reading
 * the state again. A task records each step in the audit, ends with its `done` callback, made from
 * the loop, and is freed when that returns. */
#pragma once

#include "pool/pool_env.h"

struct machine_task;

enum machine_outcome {
    MACHINE_ABSENT, /* the connection does not lead to a machine */
    MACHINE_RUNNING,
    MACHINE_STOPPED,
    MACHINE_FAILED,
};

struct machine_handlers {
    void (*progress)(void *context, const char *message);
    /* `why` is set for MACHINE_FAILED, and for a machine that is kept from stopping. */
    void (*done)(void *context, enum machine_outcome outcome, const char *why);
};

struct machine_task *machine_start(const struct pool_env *pool_env, bool may_create,
                                   const struct machine_handlers *handlers, void *context);
/* Whether the state folder has a record of a start. The machine may have stopped since. */
bool machine_was_started(void);
/* Stops it if machine_start() started it, and it has no container running, no build and no client.
 */
struct machine_task *machine_stop(const struct pool_env *pool_env,
                                  const struct machine_handlers *handlers, void *context);
/* Ends the task without a callback, and returns true. A start or stop that Podman has begun would
 * leave a broken machine if cut short: then it returns false, and the task goes on. */
bool machine_cancel(struct machine_task *task);
