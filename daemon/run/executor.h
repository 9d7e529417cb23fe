/* Runs a session's calls in its sandbox: `parallel` of them at once, and one at a time in each
 * context. The others wait in a bounded queue, off their clocks. */
#pragma once

#include "daemon/call/call.h"

struct executor;

/* The `start` of every tool that runs in the sandbox. */
void executor_start(struct call *call);
/* Stops or restarts the wall clock of a call whose code is running. */
void executor_hold_clock(struct call *call, bool held);
/* Answers the caller's `want_stdin`. */
void executor_give_stdin(struct call *call, const char *data, size_t length);

struct executor *executor_new(struct session *session);
/* The session has no calls left. */
void executor_free(struct executor *executor);
struct workspace *executor_workspace(const struct executor *executor);
/* Whether another call would be refused. */
bool executor_is_full(const struct executor *executor);
/* Whether any call is in the sandbox. */
bool executor_is_running(const struct executor *executor);
void executor_resume_output(struct executor *executor);
/* Adds "sandbox", "running" and "queued" to a row of `sandboxctl sessions`. */
void executor_describe(const struct executor *executor, struct json *row);
