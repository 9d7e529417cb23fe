/* The line between one run's code and the MCP servers: the only part of code mode that the executor
 * sees. It checks and counts each request, and hands it to its operation. */
#pragma once

#include "daemon/call/call.h"

struct bridge;
struct job;

/* Returns NULL, having failed the call's result, if it cannot start. If the call names servers,
 * their definitions are read first; then `ready` is called, or the call is stopped with the reason.
 */
struct bridge *bridge_new(struct call *call, void (*ready)(void *context), void *context);
/* Whether the run can start. NULL is allowed. */
bool bridge_is_ready(const struct bridge *bridge);
/* Cancels whatever is under way. Takes NULL. */
void bridge_free(struct bridge *bridge);

/* Adds what the guest's helpers need to know to the request that starts the run. */
void bridge_brief(struct bridge *bridge, struct json *request);
/* Serves a REQUEST of the run's job. */
void bridge_serve(struct bridge *bridge, struct job *job, const struct json *request);
