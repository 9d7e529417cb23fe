#include "daemon/env/retention.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/env/audit_child.h"

#define AGE_INTERVAL_MAX 3600.0 /* seconds */
#define GROWTH_SHARE     0.05   /* of max_size, written before the next prune */

struct retention {
    struct env *env;
    struct timer *timer;
    struct child *pruner;
    double growth; /* bytes since the pruner last started */
};

static double setting(const struct retention *retention, const char *name)
{
    return settings_number(retention->env->config->settings, name);
}

static void on_pruner_exit(void *context, int status)
{
    struct retention *retention = context;
    double age = setting(retention, "audit.max_age");
    retention->pruner = NULL;
    if (status != 0)
        log_warning("pruning the audit failed with status %d", status);
    if (age > 0)
        timer_start(retention->timer, age / 4 < AGE_INTERVAL_MAX ? age / 4 : AGE_INTERVAL_MAX);
    retention_note_growth(retention, 0);
}

static void prune(void *context)
{
    struct retention *retention = context;
    double age = setting(retention, "audit.max_age");
    double size = setting(retention, "audit.max_size");
    if (retention->pruner || (age == 0 && size == 0))
        return;
    autostrv struct strv arguments = {0};
    STRV_ADD(&arguments, "audit", "prune");
    if (age > 0)
        strv_printf(&arguments, "--older-than=%.3f", age);
    if (size > 0)
        strv_printf(&arguments, "--max-size=%.0f", size);

    struct error err;
    retention->growth = 0;
    retention->pruner =
        audit_child_start(retention->env, &arguments, -1, on_pruner_exit, retention, &err);
    if (!retention->pruner) {
        log_warning("cannot prune the audit: %s", err.text);
        timer_start(retention->timer, 60);
    }
}

struct retention *retention_new(struct env *env)
{
    struct retention *retention = mem_alloc(sizeof *retention);
    retention->env = env;
    retention->timer = timer_new(env->loop, prune, retention);
    return retention;
}

void retention_free(struct retention *retention)
{
    if (!retention)
        return;
    child_abandon(retention->pruner);
    timer_free(retention->timer);
    free(retention);
}

void retention_review(struct retention *retention)
{
    timer_start(retention->timer, 0);
}

void retention_note_growth(struct retention *retention, size_t bytes)
{
    double size = retention ? setting(retention, "audit.max_size") : 0;
    if (size > 0 && (retention->growth += (double)bytes) > GROWTH_SHARE * size)
        timer_start(retention->timer, 0);
}
