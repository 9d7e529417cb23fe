/* The requests that one run's code makes of the daemon, such as calls to MCP servers. Each is
 * checked, counted and passed to its operation. The executor sees no other part of code mode. */
#pragma once

#include "daemon/call/call.h"

struct requests;
struct job;

/* Returns NULL, having failed the call's result, if it cannot start. If the call names servers,
 * their definitions are read first; then `ready` is called, or the call is stopped with the reason.
 */
struct requests *requests_new(struct call *call, void (*ready)(void *context), void *context);
/* Whether the run can start. NULL is allowed. */
bool requests_is_ready(const struct requests *requests);
/* Cancels whatever is under way. NULL is allowed. */
void requests_free(struct requests *requests);

/* Adds what the guest's helpers need to know to the request that starts the run. */
void requests_brief(struct requests *requests, struct json *request);
/* Serves a REQUEST of the run's job. */
void requests_serve(struct requests *requests, struct job *job, const struct json *request);
