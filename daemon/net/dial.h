/* Connects to a destination that the allowlist has allowed: looks it up once, and tries in turn
 * those of its addresses that the allowlist admits. What is checked is what is connected to. */
#pragma once

#include "daemon/net/allowlist.h"

struct event_base;
struct dial;

struct dial_outcome {
    int fd;                 /* the callee's to close; negative if there is no connection */
    bool refused;           /* the allowlist admits none of its addresses */
    struct address address; /* the one connected to, or refused */
    const char *failure;    /* otherwise, why there is no connection */
};

/* Made once, from the loop, after the dial is freed. */
typedef void dial_done(void *context, const struct dial_outcome *outcome);

/* `allowlist` must outlive it. */
struct dial *dial_start(struct event_base *loop, const struct allowlist *allowlist,
                        const struct destination *destination, dial_done *done, void *context);
/* Takes NULL. */
void dial_cancel(struct dial *dial);
