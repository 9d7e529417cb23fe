#include "pool/zygote.h"

#include "base/clock.h"
#include "base/log.h"
#include "pool/runtime.h"

struct zygote {
    struct sandbox *sandbox; /* NULL once it is ending */
    double started_at;
    bool is_usable;
    bool has_ended;
    unsigned references;
    void (*gone)(void *context);
    void *context;
};

/* A zygote has no seccomp filter, so it must load nothing that code could have written. And what
 * it forks has no mounts but the zygote's own and new, empty ones. */
bool zygote_is_possible(const struct spec *spec)
{
    return spec->runtime->has_zygotes && spec_has_system_python(spec) &&
           !spec_mounts_workspace(spec) && !json_true(json_get(spec->settings, "toolchains"));
}

static void free_if_done(struct zygote *zygote)
{
    if (zygote->references || !zygote->has_ended)
        return;
    zygote->gone(zygote->context);
    free(zygote);
}

static void on_ended(void *context)
{
    struct zygote *zygote = context;
    zygote->has_ended = true;
    free_if_done(zygote);
}

static void on_ready(void *context)
{
    struct zygote *zygote = context;
    zygote->started_at = clock_now();
    zygote->is_usable = true;
}

static void on_lost(void *context, const char *reason)
{
    struct zygote *zygote = context;
    if (!zygote->started_at)
        zygote->started_at = clock_now();
    zygote_disable(zygote, reason);
    sandbox_free(TAKE(zygote->sandbox), on_ended, zygote);
}

struct zygote *zygote_new(const struct pool_env *pool_env, struct spec *spec, void *runtime_state,
                          struct bytecode_cache *bytecode, void (*gone)(void *context),
                          void *context)
{
    static const struct sandbox_handlers handlers = {.ready = on_ready, .lost = on_lost};
    struct zygote *zygote = mem_alloc(sizeof *zygote);
    *zygote = (struct zygote){
        .sandbox = sandbox_new(pool_env, spec, runtime_state, bytecode, &handlers, zygote),
        .references = 1,
        .gone = gone,
        .context = context,
    };
    sandbox_make_zygote(zygote->sandbox);
    return zygote;
}

struct zygote *zygote_fork(struct zygote *zygote, struct sandbox *sandbox)
{
    if (!zygote || !zygote->is_usable)
        return NULL;
    sandbox_fork_from(sandbox, zygote->sandbox);
    zygote->references++;
    return zygote;
}

double zygote_age(const struct zygote *zygote)
{
    return zygote->started_at ? clock_now() - zygote->started_at : 0;
}

void zygote_disable(struct zygote *zygote, const char *reason)
{
    static bool has_said; /* a busy pool tries a new one again and again */
    log_write(has_said ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, NULL,
              "new sandboxes are not forked from a zygote: %s", reason);
    has_said = true;
    zygote->is_usable = false;
}

void zygote_unref(struct zygote *zygote)
{
    if (!zygote || --zygote->references)
        return;
    if (zygote->sandbox)
        sandbox_free(TAKE(zygote->sandbox), on_ended, zygote);
    free_if_done(zygote);
}
