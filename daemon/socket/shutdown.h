/* `sandboxctl stop`: saves every workspace first, and stops the daemon only if that has worked.
 *
 * Running calls are interrupted, and new ones wait. No sandbox ends until all are saved, so after a
 * refusal the sessions carry on with all that they had. */
#pragma once

#include "daemon/session/session.h"

/* `losses` is an array of sentences. With `refusal`, the daemon keeps running. */
typedef void shutdown_done(void *context, const struct json *losses, const char *refusal);

struct shutdown_request {
    struct sessions *sessions;
    bool force; /* stop even if a workspace cannot be saved, and report it as a loss */
    void (*stop)(void *stop_context); /* stops the daemon */
    void *stop_context;
    shutdown_done *done;
    void *context;
};

void shutdown_start(const struct shutdown_request *request);
/* Gives up the shutdown that was started with this context, if there is one. */
void shutdown_cancel(const void *context);
