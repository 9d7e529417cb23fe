/* Runs one job of a batch in a session of its own, and so in a new sandbox.
 *
 * Start it, then call batch_attempt_receive() whenever `connection.fd` is readable, until one of
 * the two returns the job's result. */
#pragma once

#include "client/batch/job.h"
#include "client/connection.h"

struct batch_attempt {
    const struct batch_job *job;
    struct connection connection;
    const struct json *call; /* the one of the job's that is under way */
    struct buf streams[2];   /* stdout, then stderr */
};

/* `hello` opens the session on the socket at `path`. The job must outlive the attempt. */
struct json *batch_attempt_start(struct batch_attempt *attempt, const struct batch_job *job,
                                 const struct json *hello, const char *path);
struct json *batch_attempt_receive(struct batch_attempt *attempt);
/* Ends the session, which stops the job if it is still running. */
void batch_attempt_free(struct batch_attempt *attempt);
