#include "daemon/config/reload.h"

#include <errno.h>

#include "base/offload.h"

struct reload {
    struct event_base *loop;
    struct offload *reader;
    TAILQ_HEAD(, reload_waiter) waiters;
    reload_apply *apply;
    void *context;
};

struct reading {
    char *path;
    struct config *config;
    struct error err;
};

static void read_config(void *job)
{
    struct reading *reading = job;
    reading->config = config_load(reading->path, &reading->err);
}

static void free_reading(void *job)
{
    struct reading *reading = job;
    config_free(reading->config);
    free(reading->path);
    free(reading);
}

static void on_read(void *context, void *job)
{
    struct reload *reload = context;
    struct reading *reading = job;
    const char *failure = reading->config ? NULL : reading->err.text;
    reload->reader = NULL;
    reload->apply(reload->context, TAKE(reading->config), failure);
    for (struct reload_waiter *waiter; (waiter = TAILQ_FIRST(&reload->waiters));) {
        reload_stop_waiting(waiter);
        waiter->done(waiter->context, failure);
    }
}

int reload_start(struct reload *reload, const char *path, struct reload_waiter *waiter,
                 struct error *err)
{
    static const struct offload_type type = {.work = read_config, .free = free_reading};
    struct reading *reading = mem_alloc(sizeof *reading);
    reading->path = mem_strdup(path);
    struct offload *reader = offload_start(reload->loop, &type, reading, on_read, reload, err);
    if (!reader)
        return -EAGAIN;
    offload_abandon(reload->reader);
    reload->reader = reader;
    if (waiter) {
        waiter->reload = reload;
        TAILQ_INSERT_TAIL(&reload->waiters, waiter, link);
    }
    return 0;
}

void reload_stop_waiting(struct reload_waiter *waiter)
{
    struct reload *reload = TAKE(waiter->reload);
    if (reload)
        TAILQ_REMOVE(&reload->waiters, waiter, link);
}

struct reload *reload_new(struct event_base *loop, reload_apply *apply, void *context)
{
    struct reload *reload = mem_alloc(sizeof *reload);
    *reload = (struct reload){.loop = loop, .apply = apply, .context = context};
    TAILQ_INIT(&reload->waiters);
    return reload;
}

void reload_free(struct reload *reload)
{
    if (!reload)
        return;
    LIST_EACH_SAFE (struct reload_waiter, waiter, &reload->waiters)
        reload_stop_waiting(waiter);
    offload_abandon(reload->reader);
    free(reload);
}
