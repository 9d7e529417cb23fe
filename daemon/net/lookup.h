/* Resolves a name as every other program on the host does, without holding up the loop.
 *
 * getaddrinfo(3) cannot be interrupted, so each lookup has a thread that shares nothing with the
 * loop but a socket. One that is cancelled ends in its own time. */
#pragma once

#include "daemon/net/allowlist.h"

struct event_base;
struct lookup;

/* Made once, from the loop, after the lookup is freed. Without a `failure`, there is an address. */
typedef void lookup_done(void *context, const struct destination *found, const char *failure);

struct lookup *lookup_start(struct event_base *loop, const struct destination *destination,
                            lookup_done *done, void *context, struct error *err);
/* Takes NULL. */
void lookup_cancel(struct lookup *lookup);
