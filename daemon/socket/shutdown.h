/* `sandboxctl stop`: saves every workspace first, and stops the daemon only if that has worked.
 *
 * Running calls are interrupted, and new ones wait. No sandbox ends until all are saved, so after a
 * refusal the sessions carry on with all that they had. */
#pragma once

#include "daemon/daemon.h"

/* `losses` is an array of sentences. With `refusal`, the daemon keeps running. */
typedef void shutdown_done(void *context, const struct json *losses, const char *refusal);

/* With `force`, a workspace that cannot be saved is a loss, and no reason to refuse. */
void shutdown_start(struct daemon *daemon, bool force, shutdown_done *done, void *context);
/* Gives up the shutdown that was started with this context, if there is one. */
void shutdown_cancel(const void *context);
