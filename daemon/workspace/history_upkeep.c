#include "daemon/workspace/history_upkeep.h"

#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timer.h"

#define INTERVAL_MAX 3600.0 /* seconds */

struct history_upkeep {
    struct env *env;
    struct history_cache *cache;
    struct timer *timer;
    struct child *sweeper;
};

static void on_sweeper_exit(void *context, int status)
{
    ((struct history_upkeep *)context)->sweeper = NULL;
}

static void sweep(void *context)
{
    struct history_upkeep *upkeep = context;
    const struct env *env = upkeep->env;
    double max_age = settings_number(env->config->settings, "history.max_age");
    double wait = max_age / 4;
    timer_start(upkeep->timer, wait > 0 && wait < INTERVAL_MAX ? wait : INTERVAL_MAX);
    if (max_age > 0) /* a history that has a helper counts as being in use */
        history_cache_expire(upkeep->cache, max_age);
    autofree char *top = mem_printf("%s/history", env->state_folder);
    if (upkeep->sweeper || !file_exists(top))
        return;

    autojson struct json *setup = history_setup(env, NULL, NULL);
    autofree char *text = json_text(setup);
    autoclose int input = file_in_memory(text, strlen(text));
    autospawn struct spawn spawn = {.fds = {input, -1, STDERR_FILENO}, .fd_count = 3};
    STRV_ADD(&spawn.argv, "/proc/self/exe", "--history-sweep");
    struct error err;
    upkeep->sweeper = child_start(env->loop, &spawn, on_sweeper_exit, upkeep, &err);
    if (!upkeep->sweeper)
        log_warning("cannot maintain the folders' histories: %s", err.text);
}

struct history_upkeep *history_upkeep_new(struct env *env, struct history_cache *cache)
{
    struct history_upkeep *upkeep = mem_alloc(sizeof *upkeep);
    upkeep->env = env;
    upkeep->cache = cache;
    upkeep->timer = timer_new(env->loop, sweep, upkeep);
    return upkeep;
}

void history_upkeep_free(struct history_upkeep *upkeep)
{
    if (!upkeep)
        return;
    child_abandon(upkeep->sweeper);
    timer_free(upkeep->timer);
    free(upkeep);
}

void history_upkeep_review(struct history_upkeep *upkeep)
{
    history_cache_expire(upkeep->cache, 0); /* their helpers have the old settings */
    timer_start(upkeep->timer, 0);
}
