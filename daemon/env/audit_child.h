/* Slow work on the audit is done by sandboxctl, in a child process, so that the loop goes on. */
#pragma once

#include "base/child.h"
#include "daemon/env/env.h"

/* Runs sandboxctl on this daemon's database. `output` is its stdout, or -1 for none. */
struct child *audit_child_start(const struct env *env, const struct strv *arguments, int output,
                                child_exited *exited, void *context, struct error *err);
