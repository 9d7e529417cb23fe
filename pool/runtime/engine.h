/* The runtime functions that Podman and Docker share.
 *
 * No engine is run until a sandbox needs it, or an earlier daemon has left containers in it. A
 * sandbox waits for the engine to answer, then for its image; those that wait for one image share
 * one search. No failure is remembered, so the next start finds out whether its cause is gone. */
#pragma once

#include "pool/runtime/container.h"

void *engine_open(const struct pool_env *pool_env, const struct engine_ops *ops);
void engine_prepare(void *state, struct runtime_waiter *waiter);
void engine_cancel(void *state, struct runtime_waiter *waiter);
int engine_launch(void *state, struct launch *launch, struct error *err);
char *engine_explain(void *state, const struct spec *spec, const char *output, int status);
void engine_lengthen_cpu_period(void *state, const struct spec *spec, const char *name);
void engine_remove(void *state, const struct spec *spec, const char *name, bool exited);
void engine_idle(void *state);
void engine_close(void *state);

/* The members of a struct runtime, except its name and open(). */
#define ENGINE_RUNTIME                                                                             \
    .has_engine = true, .start_timeout = 300, .prepare = engine_prepare, .cancel = engine_cancel,  \
    .launch = engine_launch, .explain = engine_explain, .remove = engine_remove,                   \
    .lengthen_cpu_period = engine_lengthen_cpu_period, .idle = engine_idle, .close = engine_close
