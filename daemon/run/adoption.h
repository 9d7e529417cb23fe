/* Makes a background call for the processes that a command has left running, as with `cmd &`. */
#pragma once

#include "daemon/run/execution.h"

/* Records the new call, and tells the result of `left_by` what became of the processes. Returns
 * NULL in *refusal if they may go on, and otherwise the reason, which the caller frees. */
struct call *adoption_new_call(struct call *left_by, const char *commands, char **refusal);
