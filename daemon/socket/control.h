/* The methods behind sandboxctl. A connection sees and controls only its own uid's sessions, unless
 * it is an administrator's: the daemon's owner, or root. */
#pragma once

#include "daemon/config/reload.h"
#include "daemon/session/session.h"
#include "proto/lines.h"

/* What control connections act on. */
struct control_target {
    struct sessions *sessions;
    int (*reload)(void *context, struct reload_waiter *waiter, struct error *err);
    void (*stop)(void *context);
    void *context;
    TAILQ_HEAD(, control) connections;
};

/* Where a connection's answers go. Whoever owns the socket provides it. */
struct control_sink {
    int fd; /* for a child process to write to */
    /* Writes one message, and frees it. */
    void (*send)(struct control_sink *sink, struct json *message);
    /* Closes the connection once all has been written. */
    void (*finish)(struct control_sink *sink);
};

/* `identity` and `sink` must outlive it. */
struct control *control_new(struct control_target *target, const struct identity *identity,
                            struct control_sink *sink);
/* Gives up any request that is not answered yet. NULL is allowed. */
void control_free(struct control *control);
void control_receive(struct control *control, const struct line *line);
