/* A call as the audit and the log have it. */
#pragma once

#include "daemon/call.h"

/* Writes the row, and sets call->run. */
int record_start(struct call *call, struct error *err);
int record_outcome(const struct call *call, struct error *err);
void record_log_breaches(const struct call *call);
