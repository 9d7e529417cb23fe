/* Writes a call to the audit and the log. */
#pragma once

#include "daemon/session/session.h"

/* Writes the row, and sets call->run. */
int record_start(struct call *call, struct error *err);
/* For a failed call whose row could not be written: writes a short row as soon as that is possible.
 */
void record_refusal(const struct call *call);
int record_outcome(const struct call *call, struct error *err);
void record_log_breaches(const struct call *call);
