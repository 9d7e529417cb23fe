#include "pool/zygote.h"

#include "base/log.h"
#include "pool/runtime.h"

struct zygote {
    struct sandbox *own; /* NULL once it has been given up, as is the trial */
    struct sandbox *trial;
    bool has_passed_trial;
    unsigned references;
    unsigned sandboxes; /* of those two, how many are not yet gone */

    struct spec *spec; /* `own` holds the reference */
    void *runtime_state;
    struct bytecode_cache *bytecode;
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
    if (zygote->references || zygote->sandboxes)
        return;
    zygote->gone(zygote->context);
    free(zygote);
}

static void on_gone(void *context)
{
    struct zygote *zygote = context;
    zygote->sandboxes--;
    free_if_done(zygote);
}

static void give_up(struct zygote *zygote)
{
    if (zygote->trial)
        sandbox_free(TAKE(zygote->trial), on_gone, zygote);
    if (zygote->own)
        sandbox_free(TAKE(zygote->own), on_gone, zygote);
}

static void on_lost(void *context, const char *reason)
{
    log_info("new sandboxes are not forked from a zygote: %s", reason);
    give_up(context);
}

static void on_trial_ready(void *context)
{
    struct zygote *zygote = context;
    zygote->has_passed_trial = true;
    sandbox_free(TAKE(zygote->trial), on_gone, zygote);
}

static void on_ready(void *context)
{
    static const struct sandbox_handlers handlers = {.ready = on_trial_ready, .lost = on_lost};
    struct zygote *zygote = context;
    zygote->trial = sandbox_new(sandbox_pool_env(zygote->own), zygote->spec, zygote->runtime_state,
                                zygote->bytecode, &handlers, zygote);
    zygote->sandboxes++;
    sandbox_fork_from(zygote->trial, zygote->own);
}

struct zygote *zygote_new(const struct pool_env *pool_env, struct spec *spec, void *runtime_state,
                          struct bytecode_cache *bytecode, void (*gone)(void *context),
                          void *context)
{
    static const struct sandbox_handlers handlers = {.ready = on_ready, .lost = on_lost};
    struct zygote *zygote = mem_alloc(sizeof *zygote);
    *zygote = (struct zygote){
        .own = sandbox_new(pool_env, spec, runtime_state, bytecode, &handlers, zygote),
        .references = 1,
        .sandboxes = 1,
        .spec = spec,
        .runtime_state = runtime_state,
        .bytecode = bytecode,
        .gone = gone,
        .context = context,
    };
    sandbox_make_zygote(zygote->own);
    return zygote;
}

struct zygote *zygote_fork(struct zygote *zygote, struct sandbox *sandbox)
{
    if (!zygote || !zygote->own || !zygote->has_passed_trial)
        return NULL;
    sandbox_fork_from(sandbox, zygote->own);
    zygote->references++;
    return zygote;
}

bool zygote_has_failed(const struct zygote *zygote)
{
    return !zygote->own && !zygote->has_passed_trial;
}

void zygote_unref(struct zygote *zygote)
{
    if (!zygote || --zygote->references)
        return;
    give_up(zygote);
    free_if_done(zygote);
}
