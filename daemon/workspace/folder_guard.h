/* The daemon's side of the helper process that protects a session's mounted folder (see
 * folder/helper.h). For a sandbox with no such folder, nothing is started and nothing waits. */
#pragma once

#include "daemon/call/result.h"
#include "pool/sandbox.h"

struct guard;

/* From the loop: ask guard_admits() again; or with `failure`, the folder cannot be protected. */
typedef void guard_changed(void *context, const char *failure);

struct guard *guard_new(const struct site *site, guard_changed *changed, void *context);
/* No guard_end_call() may be waiting. */
void guard_free(struct guard *guard);
/* Whether code may run in the sandbox now. If not, `changed` will follow. */
bool guard_admits(struct guard *guard, const struct sandbox *sandbox);
/* After a failure: `base` with the mounts that a new sandbox needs, or NULL if a new one would not
 * help. *served says whether the present one has run a call. */
struct spec *guard_take_spec(struct guard *guard, const struct spec *base, bool *served);
/* Follows a guard_admits() that returned true. */
void guard_begin_call(struct guard *guard);
/* Has what the code made at protected paths set aside, adds notices about that and about refused
 * writes to `result`, and calls `done`, perhaps before returning. */
void guard_end_call(struct guard *guard, struct result *result, bool sandbox_lost,
                    void (*done)(void *context), void *context);
/* No call is running or waiting. */
void guard_rest(struct guard *guard);
