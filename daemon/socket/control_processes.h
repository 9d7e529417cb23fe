/* Background processes, as `sandboxctl ps` and `sandboxctl sessions` show them. */
#pragma once

#include "daemon/session/session.h"

/* Appends a row for each that the session started, and that has not ended. */
void control_processes_list(const struct session *session, struct json *rows);
/* The ids of a workspace's background processes, shells and forwarded ports. */
struct json *control_processes_long_lived(const struct workspace *workspace);
