/* A zygote forks new sandboxes for a pool that is behind, which saves starting bubblewrap and
 * Python for each. It is itself a sandbox, and runs none of the user's code. Those that it forks
 * are nested in it, so it lasts until the last of them has gone. pool/guest/init/zygote.py is the
 * other end. */
#pragma once

#include "pool/sandbox.h"

struct zygote;

bool zygote_is_possible(const struct spec *spec);
/* The caller holds one reference. `gone` is called when nothing is left of it. */
struct zygote *zygote_new(const struct pool_env *pool_env, struct spec *spec, void *runtime_state,
                          struct bytecode_cache *bytecode, void (*gone)(void *context),
                          void *context);
/* Has it fork a sandbox that has not started yet, and returns a reference to hold for as long as
 * that lives. If the zygote is NULL or cannot, returns NULL, and the sandbox starts as usual. */
struct zygote *zygote_fork(struct zygote *zygote, struct sandbox *sandbox);
/* Seconds since it became ready or failed to; 0 while it starts. */
double zygote_age(const struct zygote *zygote);
/* One that it forked did not start, so it forks no more. Not every host lets sandboxes nest. */
void zygote_disable(struct zygote *zygote, const char *reason);
/* NULL is allowed. */
void zygote_unref(struct zygote *zygote);
