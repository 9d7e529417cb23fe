/* What the guest is asked to do for a call, and within which limits. */
#pragma once

#include "daemon/run/execution.h"
#include "pool/job.h"

/* The message of the START frame. */
struct json *job_request_new(const struct execution *execution);
/* The argument that follows it as raw bytes, or NULL. A terminal's input is typed instead. */
const struct json *job_request_body(const struct execution *execution);
/* Whether the processes that its command leaves running may go on in the background. */
bool job_request_may_leave(const struct execution *execution);
/* Escapes can make the arguments several times as long as they were when they came. */
bool job_request_fits(const struct execution *execution);
struct job_limits job_request_limits(const struct execution *execution);
