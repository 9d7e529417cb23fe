/* Runs a call in its workspace's sandbox: queues it, sends the job to the guest, serves the job's
 * requests, and turns its outcome into the call's result. */
#pragma once

#include "daemon/call/call.h"

#define EXECUTOR_RESOURCE_MAX (12 * MIB)

/* The `start` of every tool that runs in the sandbox. */
void executor_start(struct call *call);
/* The same, with EXECUTOR_RESOURCE_MAX in the place of limits.output: a resource has no pages. */
void executor_start_resource(struct call *call);
/* For `sandboxctl cp`. The limits on a run's time and output do not apply. Its standard output goes
 * only to the caller, who also answers the worker's requests, each with a piece of input. */
void executor_start_copy(struct call *call);
/* For `sandboxctl shell` and `forward`, which last until the user ends them. They have no limit on
 * time or output, and hold up no other call. A forward's bytes travel as a copy's do. */
void executor_start_shell(struct call *call);
void executor_start_forward(struct call *call);
/* For an MCP server, which is like a shell with a pipe for its input. An empty piece closes that.
 * Both of its streams go only to the caller. */
void executor_start_server(struct call *call);

/* For the `check` of a tool that has a "context" argument. */
int executor_check_context(const struct json *arguments, struct error *err);
