/* Runs a batch: reads jobs, keeps some running, and prints their results in the order of the input.
 *
 * Only a bounded number of results wait for a slower job before them, so memory does not grow with
 * the length of the input. */
#pragma once

#include "proto/json.h"

#define BATCH_JOBS_MAX 256

struct batch_settings {
    int input;
    size_t jobs;              /* at once */
    double timeout;           /* for a job that gives none, or 0 */
    const struct json *hello; /* of each job's session */
    const char *socket_path;
};

/* Returns the exit status. SIGINT and SIGTERM stop it between two lines of output. */
int batch_queue_run(const struct batch_settings *settings);
