/* Reads the config again, off the event loop: the file system or the user database may hang. */
#pragma once

#include "base/list.h"
#include "daemon/config/config.h"

struct event_base;
struct reload;

/* Whoever wants to hear how a reload ended. They own it. */
struct reload_waiter {
    TAILQ_ENTRY(reload_waiter) link;
    struct reload *reload; /* NULL when it is not waiting */
    /* `failure` is NULL if the new config is in force. */
    void (*done)(void *context, const char *failure);
    void *context;
};

/* Takes over `config`, which is NULL if there is a `failure`. */
typedef void reload_apply(void *context, struct config *config, const char *failure);

struct reload *reload_new(struct event_base *loop, reload_apply *apply, void *context);
/* Waiters are not told. NULL is allowed. */
void reload_free(struct reload *reload);
/* It replaces a read that is under way, and takes over its waiters. `waiter` may be NULL. */
int reload_start(struct reload *reload, const char *path, struct reload_waiter *waiter,
                 struct error *err);
void reload_stop_waiting(struct reload_waiter *waiter);
