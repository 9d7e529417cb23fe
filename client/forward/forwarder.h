/* Carries the connections that come to the listeners to a port in the sandbox. */
#pragma once

#include "client/attach/attachment.h"
#include "client/forward/listeners.h"

/* Returns 0 once the call has its result, or a signal has ended it; or else -errno. */
int forwarder_run(struct attachment *attachment, const struct listeners *listeners, uint16_t port,
                  struct error *err);
