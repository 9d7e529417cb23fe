/* Joins the user's terminal to a shell in a sandbox. */
#pragma once

#include "client/attach/attachment.h"

/* Returns 0 once the call has its result, or the number of a signal that ended it, or -errno. The
 * terminal is then as it was. */
int shell_relay(struct attachment *attachment, struct error *err);
