/* Turns the end of a job into its call's result. */
#pragma once

#include "daemon/run/execution.h"
#include "pool/job.h"

void outcome_write(struct execution *execution, const struct job_outcome *outcome);
