/* What the user types into `sandboxctl shell`, on its way to the guest. The caller is allowed more
 * only as the terminal takes it, so a large paste waits in the user's own terminal. */
#pragma once

#include "daemon/run/execution.h"

/* Allows the caller as much as there is room for. The job must have started. */
void keyboard_allow(struct execution *execution);
/* Drops what the caller was not allowed to send. */
void keyboard_type(struct execution *execution, const char *keys, size_t length);
void keyboard_take_event(struct execution *execution, const struct json *event);
