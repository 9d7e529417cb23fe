/* Puts the daemon's parts together, and handles its start, reload, idling and stop. */
#pragma once

#include "base/error.h"

/* Takes the socket and opens everything. When it returns, clients can connect. */
struct daemon *daemon_new(struct error *err);
/* Serves until the daemon has been stopped and has cleaned up, and frees it. */
void daemon_run(struct daemon *daemon);
