/* Starting the user's own daemon. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Runs sandboxd with one argument and waits for it, collecting what it prints. Returns its exit
 * status, or -errno. */
int autostart_run(const char *argument, char **output, struct error *err);
/* Calls `connect` under a lock, and if nobody answers, starts a daemon and calls it again. When
 * many clients come at once, only one starts the daemon. */
int autostart(const char *socket_path, int (*connect)(void *context, struct error *err),
              void *context, bool *started, struct error *err);
