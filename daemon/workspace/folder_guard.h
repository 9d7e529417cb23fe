/* The daemon's side of the helper process that protects a session's mounted folder (see
 * folder/helper.h). For a sandbox with no such folder, nothing is started and nothing waits. */
#pragma once

#include "daemon/call/result.h"
#include "pool/sandbox.h"

struct folder_guard;

/* From the loop: ask folder_guard_admits() again; or with `failure`, the folder cannot be
 * protected. */
typedef void folder_guard_changed(void *context, const char *failure);

struct folder_guard *folder_guard_new(const struct site *site, folder_guard_changed *changed,
                                      void *context);
/* No folder_guard_end_call() may be waiting. */
void folder_guard_free(struct folder_guard *folder_guard);
/* Whether code may run in the sandbox now. If not, `changed` will follow. */
bool folder_guard_admits(struct folder_guard *folder_guard, const struct sandbox *sandbox);
/* After a failure: `base` with the mounts that a new sandbox needs, or NULL if a new one would not
 * help. *served says whether the present one has run a call. */
struct spec *folder_guard_take_spec(struct folder_guard *folder_guard, const struct spec *base,
                                    bool *served);
/* Follows a folder_guard_admits() that returned true. */
void folder_guard_begin_call(struct folder_guard *folder_guard);
/* Has what the code made at protected paths set aside, adds notices about that and about refused
 * writes to `result`, and calls `done`, perhaps before returning. */
void folder_guard_end_call(struct folder_guard *folder_guard, struct result *result,
                           bool sandbox_lost, void (*done)(void *context), void *context);
/* No call is running or waiting. */
void folder_guard_rest(struct folder_guard *folder_guard);
