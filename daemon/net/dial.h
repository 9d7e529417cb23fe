/* Connects to a destination that the allowlist has allowed. It resolves the name once, and tries
 * each address that the allowlist admits, so the address checked is the one connected to. */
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

/* Called once, from the loop, after the dial is freed. */
typedef void dial_done(void *context, const struct dial_outcome *outcome);

/* `allowlist` must outlive it. */
struct dial *dial_start(struct event_base *loop, const struct allowlist *allowlist,
                        const struct destination *destination, dial_done *done, void *context);
/* NULL is allowed. */
void dial_cancel(struct dial *dial);
