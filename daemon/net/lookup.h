/* Resolves a name with the host's resolver, without blocking the loop.
 *
 * getaddrinfo(3) cannot be interrupted, so each lookup has a thread that shares nothing with the
 * loop but a socket. The thread of a cancelled lookup runs until getaddrinfo() returns. */
#pragma once

#include "daemon/net/allowlist.h"

struct event_base;
struct lookup;

/* Called once, from the loop, after the lookup is freed. Without a `failure`, there is an address.
 */
typedef void lookup_done(void *context, const struct destination *found, const char *failure);

struct lookup *lookup_start(struct event_base *loop, const struct destination *destination,
                            lookup_done *done, void *context, struct error *err);
/* NULL is allowed. */
void lookup_cancel(struct lookup *lookup);
