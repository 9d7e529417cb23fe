/* One line of a batch's output. Every result has the same keys, which docs/batch.md lists. */
#pragma once

#include "proto/json.h"

/* `fields` is the structured result of the job's last call, and `streams` its stdout and stderr. */
struct json *batch_result_new(const struct json *id, const struct json *fields,
                              const struct buf streams[2]);
/* For a job that the daemon did not run. */
struct json *batch_result_failed(const struct json *id, const char *status, const char *error);
/* Whether the job's program was started, whatever became of it. */
bool batch_result_ran(const struct json *result);
