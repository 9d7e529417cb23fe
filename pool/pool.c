#include "pool/pool.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/timer.h"
#include "pool/runtime.h"
#include "pool/zygote.h"

/* Seconds from a lease to starting its replacement, so that the first call has the CPUs. */
#define REFILL_DELAY 0.01
/* A warm sandbox that dies sooner than this after its start counts as a failed start. */
#define STABLE_AFTER 10.0
/* Failed starts in a row, which take about five minutes. After that only a call or a reload tries
 * again. */
#define FAILURES_MAX 18
/* Seconds for which a set is full and has no new lease, before its sandboxes warm their imports. */
#define IMPORTS_DELAY 1.0
/* Seconds. A set that was not behind for this long gives up half of its extra sandboxes. */
#define DEMAND_WINDOW  2.0
#define EXTRA_PER_CORE 2
/* Leases that have to wait before a set gets a zygote, and the seconds for which that is used. A
 * new one then sees what has been installed meanwhile. */
#define ZYGOTE_AFTER    8
#define ZYGOTE_LIFETIME 10.0
#define ZYGOTES_MAX     8 /* with the retired ones, which a long session can keep running */

/* Every sandbox has one of these. The sandbox is warm until `handlers` is set, and leased after. */
struct lease {
    TAILQ_ENTRY(lease) link;
    struct set *set;
    struct sandbox *sandbox;
    struct zygote *zygote; /* if one forked it */
    double ready_at;       /* 0 until it is */
    bool imports_warm;
    const struct sandbox_handlers *handlers;
    void *context;
};

struct warm_request {
    TAILQ_ENTRY(warm_request) link;
    struct set *set;
    unsigned warm;
    char *label;
};

struct set {
    TAILQ_ENTRY(set) link;
    struct pool *pool;
    struct spec *spec;
    TAILQ_HEAD(, warm_request) warm_requests;
    TAILQ_HEAD(warm_list, lease) warm;
    size_t warm_count;
    size_t leased;
    enum {
        SET_WARMING,
        SET_IDLE,    /* it keeps none warm until its next lease */
        SET_GIVEN_UP /* likewise, or until a reload: too many starts have failed */
    } state;

    size_t extra;     /* warm sandboxes beyond those requested, because leases outran the refills */
    double leased_at; /* 0 before the first lease */
    struct timer *shrink;

    unsigned waits; /* leases that waited since `extra` was 0, or since a zygote was started */
    struct zygote *zygote;
    struct timer *retire_zygote;

    struct timer *refill;
    struct timer *warm_imports;
    unsigned failures; /* in a row */
    char *error;       /* why the last start failed */
    char *progress;    /* what starts are waiting for */
};

struct pool {
    const struct pool_env *pool_env;
    void **runtime_states;
    struct bytecode_cache *bytecode;
    TAILQ_HEAD(, set) sets;
    size_t cores;
    size_t most;
    size_t count;
    size_t ending; /* sandboxes given up, and not yet gone */
    size_t zygotes;
    enum {
        POOL_AWAKE,
        POOL_DRAINING,
        POOL_ASLEEP,
        POOL_CLOSING
    } state;
};

static void *runtime_state(const struct pool *pool, const struct runtime *runtime)
{
    size_t i = 0;
    while (runtimes[i] != runtime)
        i++;
    return pool->runtime_states[i];
}

/* Once the last sandbox is gone, idles or closes the runtimes if that was asked for. It may free
 * the pool. */
static void settle(struct pool *pool)
{
    if (pool->count || pool->ending || pool->zygotes)
        return;
    if (pool->state == POOL_AWAKE || pool->state == POOL_ASLEEP)
        return;
    bool closing = pool->state == POOL_CLOSING;
    pool->state = POOL_ASLEEP;
    for (size_t i = 0; runtimes[i]; i++) {
        void (*step)(void *) = closing ? runtimes[i]->close : runtimes[i]->idle;
        if (step)
            step(pool->runtime_states[i]);
    }
    if (closing) {
        bytecode_cache_free(pool->bytecode);
        free(pool->runtime_states);
        free(pool);
    }
}

static size_t requested(const struct set *set)
{
    size_t most = 0;
    LIST_EACH (struct warm_request, request, &set->warm_requests)
        most = request->warm > most ? request->warm : most;
    return set->state == SET_WARMING ? most : 0;
}

/* A set that is asked to keep none warm keeps none, whatever the demand. */
static size_t target(const struct set *set)
{
    return requested(set) ? requested(set) + set->extra : 0;
}

static size_t count_ready(const struct set *set)
{
    size_t ready = 0;
    LIST_EACH (struct lease, lease, &set->warm)
        ready += sandbox_is_ready(lease->sandbox);
    return ready;
}

static void schedule_refills(struct pool *pool, double delay)
{
    LIST_EACH (struct set, set, &pool->sets)
        if (set->warm_count < target(set) && !timer_running(set->refill))
            timer_start(set->refill, delay);
}

static void on_gone(void *context)
{
    struct pool *pool = context;
    pool->ending--;
    settle(pool);
}

static void end_sandbox(struct lease *lease)
{
    struct pool *pool = lease->set->pool;
    pool->ending++;
    sandbox_free(TAKE(lease->sandbox), on_gone, pool);
    zygote_unref(TAKE(lease->zygote));
}

static void destroy(struct lease *lease)
{
    struct set *set = lease->set;
    if (lease->handlers) {
        set->leased--;
    } else {
        TAILQ_REMOVE(&set->warm, lease, link);
        set->warm_count--;
    }
    if (!set->warm_count && !set->leased)
        mem_replace(&set->progress, NULL);
    set->pool->count--;
    end_sandbox(lease);
    free(lease);
}

static void trim(struct set *set, size_t keep)
{
    while (set->warm_count > keep)
        destroy(TAILQ_LAST(&set->warm, warm_list));
}

/* Those that it forked keep it running, so the warm ones among them go too. */
static void retire_zygote(struct set *set)
{
    timer_stop(set->retire_zygote);
    zygote_unref(TAKE(set->zygote));
    for (struct lease *lease = TAILQ_FIRST(&set->warm), *next; lease; lease = next) {
        next = TAILQ_NEXT(lease, link);
        if (lease->zygote)
            destroy(lease);
    }
}

/* Brings the set to its target size, and frees it if nobody uses it. */
static void resize_set(struct set *set)
{
    struct pool *pool = set->pool;
    trim(set, target(set));
    if (TAILQ_EMPTY(&set->warm_requests) && !set->leased) {
        TAILQ_REMOVE(&pool->sets, set, link);
        retire_zygote(set);
        timer_free(set->retire_zygote);
        timer_free(set->refill);
        timer_free(set->warm_imports);
        timer_free(set->shrink);
        spec_unref(set->spec);
        free(set->error);
        free(set->progress);
        free(set);
    }
    schedule_refills(pool, 0);
}

static void on_ready(void *context)
{
    struct lease *lease = context;
    struct set *set = lease->set;
    lease->ready_at = clock_now();
    timer_start(set->warm_imports, IMPORTS_DELAY);
    mem_replace(&set->progress, NULL);
    if (set->error) {
        pool_env_event(set->pool->pool_env, "runtime", "%s sandboxes start again",
                       set->spec->runtime->name);
        mem_replace(&set->error, NULL);
        timer_start(set->refill, 0);
    }
    if (set->extra && !set->failures)
        timer_start(set->refill, 0);
    if (lease->handlers)
        lease->handlers->ready(lease->context);
}

static void on_progress(void *context, const char *message)
{
    struct lease *lease = context;
    mem_replace(&lease->set->progress, message);
    if (lease->handlers)
        lease->handlers->progress(lease->context, message);
}

static void note_failure(struct lease *lease, const char *reason)
{
    struct set *set = lease->set;
    const struct pool_env *pool_env = set->pool->pool_env;
    if (lease->ready_at) {
        pool_env_event(pool_env, "sandbox", "warm sandbox %s died: %s",
                       sandbox_name(lease->sandbox), reason);
        if (clock_now() - lease->ready_at > STABLE_AFTER)
            set->failures = 0;
    } else {
        if (!set->error)
            pool_env_event(pool_env, "runtime", "a %s sandbox failed to start: %s",
                           set->spec->runtime->name, reason);
        mem_replace(&set->error, reason);
        mem_replace(&set->progress, NULL);
    }
    if (set->state == SET_WARMING && set->failures >= FAILURES_MAX)
        set->state = SET_GIVEN_UP;
    timer_start(set->refill, timer_backoff(set->failures++));
}

static void start_sandbox(struct lease *lease);

static void on_lost(void *context, const char *reason)
{
    struct lease *lease = context;
    if (lease->zygote && !lease->ready_at) { /* the usual way may still work */
        zygote_disable(lease->zygote, reason);
        end_sandbox(lease);
        start_sandbox(lease);
        return;
    }
    struct lease was = *lease;
    if (!lease->handlers || !lease->ready_at)
        note_failure(lease, reason);
    destroy(lease);
    resize_set(was.set);
    if (was.handlers)
        was.handlers->lost(was.context, reason);
}

static void start_sandbox(struct lease *lease)
{
    static const struct sandbox_handlers handlers = {
        .ready = on_ready, .progress = on_progress, .lost = on_lost};
    struct set *set = lease->set;
    struct pool *pool = set->pool;
    lease->sandbox = sandbox_new(pool->pool_env, set->spec, runtime_state(pool, set->spec->runtime),
                                 pool->bytecode, &handlers, lease);
    if (set->extra)
        sandbox_hurry(lease->sandbox);
}

static void start_one(struct set *set)
{
    struct lease *lease = mem_alloc(sizeof *lease);
    lease->set = set;
    start_sandbox(lease);
    lease->zygote = zygote_fork(set->zygote, lease->sandbox);
    TAILQ_INSERT_TAIL(&set->warm, lease, link);
    set->warm_count++;
    set->pool->count++;
}

static size_t refill_size(const struct set *set)
{
    /* While starts fail, one at a time is enough to learn when they work again. */
    if (set->error && target(set))
        return 1;
    /* More starts at once than there are cores would only make each of them slower. */
    size_t paced = MAX(count_ready(set) + set->pool->cores, requested(set));
    return MIN(paced, target(set));
}

static void on_refill(void *context)
{
    struct set *set = context;
    size_t wanted = refill_size(set);
    while (set->warm_count < wanted && set->pool->count < set->pool->most)
        start_one(set);
}

static void on_shrink(void *context)
{
    struct set *set = context;
    set->extra /= 2;
    if (set->extra)
        timer_start(set->shrink, DEMAND_WINDOW);
    else
        set->waits = 0;
    resize_set(set);
}

static void on_retire_zygote(void *context)
{
    struct set *set = context;
    double left = ZYGOTE_LIFETIME - zygote_age(set->zygote);
    if (left > 0) {
        timer_start(set->retire_zygote, left);
        return;
    }
    retire_zygote(set);
    resize_set(set);
}

static void on_zygote_gone(void *context)
{
    struct pool *pool = context;
    pool->zygotes--;
    settle(pool);
}

static void start_zygote(struct set *set)
{
    struct pool *pool = set->pool;
    if (!zygote_is_possible(set->spec) || pool->zygotes == ZYGOTES_MAX)
        return;
    set->waits = 0;
    set->zygote = zygote_new(pool->pool_env, set->spec, runtime_state(pool, set->spec->runtime),
                             pool->bytecode, on_zygote_gone, pool);
    pool->zygotes++;
    timer_start(set->retire_zygote, ZYGOTE_LIFETIME);
}

/* Grows the set if a lease had to wait because the one before it emptied the set. */
static void follow_demand(struct set *set, bool had_to_wait)
{
    double now = clock_now();
    if (had_to_wait && requested(set) && !set->error && now - set->leased_at < DEMAND_WINDOW) {
        set->extra = MIN(set->extra + 1, EXTRA_PER_CORE * set->pool->cores);
        timer_start(set->shrink, DEMAND_WINDOW);
        timer_start(set->refill, 0);
        if (!set->zygote && ++set->waits >= ZYGOTE_AFTER)
            start_zygote(set);
    }
    set->leased_at = now;
}

/* Importing takes more CPU than a start does, so it waits until the set has caught up. */
static void on_warm_imports(void *context)
{
    struct set *set = context;
    if (count_ready(set) < set->warm_count)
        return; /* the next one that is ready sets the timer again */
    autojson struct json *empty = json_new_object();
    size_t wanted = requested(set); /* the extra ones are soon used or given up */
    LIST_EACH (struct lease, lease, &set->warm) {
        if (!wanted--)
            break;
        if (!lease->imports_warm)
            sandbox_send(lease->sandbox, &(struct channel){0}, FRAME_WARM, empty, NULL, 0);
        lease->imports_warm = true;
    }
}

struct pool *pool_new(const struct pool_env *pool_env)
{
    size_t count = 0;
    while (runtimes[count])
        count++;
    struct pool *pool = mem_alloc(sizeof *pool);
    pool->pool_env = pool_env;
    pool->cores = cpus_available();
    pool->bytecode = bytecode_cache_new(pool_env->state_folder);
    pool->runtime_states = mem_resize(NULL, count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        pool->runtime_states[i] = runtimes[i]->open ? runtimes[i]->open(pool_env) : NULL;
    TAILQ_INIT(&pool->sets);
    return pool;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pool->state = POOL_CLOSING;
    settle(pool);
}

static bool evict_one(struct pool *pool)
{
    struct set *fullest = NULL;
    LIST_EACH (struct set, set, &pool->sets)
        if (set->warm_count > (fullest ? fullest->warm_count : 0))
            fullest = set;
    if (fullest)
        trim(fullest, fullest->warm_count - 1);
    return fullest != NULL;
}

void pool_set_limit(struct pool *pool, size_t most)
{
    pool->most = most;
    while (pool->count > most && evict_one(pool))
        ;
    schedule_refills(pool, 0);
}

static struct set *set_for(struct pool *pool, struct spec *spec)
{
    LIST_EACH (struct set, set, &pool->sets)
        if (spec_equal(set->spec, spec))
            return set;
    struct set *set = mem_alloc(sizeof *set);
    set->pool = pool;
    set->spec = spec_ref(spec);
    set->refill = timer_new(pool->pool_env->loop, on_refill, set);
    set->warm_imports = timer_new(pool->pool_env->loop, on_warm_imports, set);
    set->shrink = timer_new(pool->pool_env->loop, on_shrink, set);
    set->retire_zygote = timer_new(pool->pool_env->loop, on_retire_zygote, set);
    TAILQ_INIT(&set->warm_requests);
    TAILQ_INIT(&set->warm);
    TAILQ_INSERT_TAIL(&pool->sets, set, link);
    pool->state = POOL_AWAKE;
    return set;
}

struct warm_request *pool_request_warm(struct pool *pool, struct spec *spec, unsigned warm,
                                       const char *label)
{
    struct warm_request *request = mem_alloc(sizeof *request);
    *request =
        (struct warm_request){.set = set_for(pool, spec), .warm = warm, .label = mem_strdup(label)};
    TAILQ_INSERT_TAIL(&request->set->warm_requests, request, link);
    schedule_refills(pool, 0);
    return request;
}

void pool_release_warm(struct warm_request *request)
{
    if (!request)
        return;
    TAILQ_REMOVE(&request->set->warm_requests, request, link);
    resize_set(request->set);
    free(request->label);
    free(request);
}

void pool_wake(struct warm_request *request)
{
    request->set->state = SET_WARMING;
    request->set->pool->state = POOL_AWAKE;
    schedule_refills(request->set->pool, REFILL_DELAY);
}

static struct lease *best_warm(const struct set *set)
{
    LIST_EACH (struct lease, lease, &set->warm)
        if (sandbox_is_ready(lease->sandbox))
            return lease;
    return TAILQ_FIRST(&set->warm);
}

struct lease *pool_lease(struct warm_request *request, const struct sandbox_handlers *handlers,
                         void *context, struct error *err)
{
    struct set *set = request->set;
    struct pool *pool = set->pool;
    if (!set->warm_count && pool->count >= pool->most && !evict_one(pool)) {
        error_set(err, EBUSY,
                  "all %zu sandboxes that max_sandboxes allows are in use; try again when another "
                  "session's call has ended, or raise max_sandboxes",
                  pool->most);
        return NULL;
    }
    if (!set->warm_count)
        start_one(set);

    struct lease *lease = best_warm(set);
    TAILQ_REMOVE(&set->warm, lease, link);
    set->warm_count--;
    set->leased++;
    if (lease->ready_at)
        set->failures = 0;
    lease->handlers = handlers;
    lease->context = context;
    follow_demand(set, !lease->ready_at);
    pool_wake(request);
    return lease;
}

struct sandbox *pool_leased(const struct lease *lease)
{
    return lease->sandbox;
}

void pool_release(struct lease *lease)
{
    if (!lease)
        return;
    struct set *set = lease->set;
    destroy(lease);
    resize_set(set);
}

void pool_renew(struct pool *pool)
{
    bytecode_cache_clear(pool->bytecode);
    LIST_EACH (struct set, set, &pool->sets) {
        trim(set, 0);
        retire_zygote(set);
        if (set->state == SET_GIVEN_UP)
            set->state = SET_WARMING;
        set->failures = 0;
        timer_start(set->refill, 0);
    }
}

void pool_sleep(struct pool *pool)
{
    if (pool->state != POOL_AWAKE)
        return;
    pool->state = POOL_DRAINING;
    size_t before = pool->count;
    LIST_EACH (struct set, set, &pool->sets) {
        set->state = SET_IDLE;
        trim(set, 0);
        retire_zygote(set);
    }
    if (before > pool->count)
        pool_env_event(pool->pool_env, "sandbox", "idle: stopped %zu warm sandboxes",
                       before - pool->count);
    settle(pool);
}

size_t pool_count(const struct pool *pool)
{
    return pool->count;
}

static struct json *describe_set(const struct set *set)
{
    const struct spec *spec = set->spec;
    size_t ready = count_ready(set);
    const struct warm_request *first = TAILQ_FIRST(&set->warm_requests);

    struct json *row = json_new_object();
    json_set_string(row, "profile", first ? first->label : "(replaced)");
    json_set_string(row, "runtime", spec->runtime->name);
    json_set_string(row, "image", spec->image);
    json_set_int(row, "target", (int64_t)target(set));
    json_set_int(row, "warm", (int64_t)ready);
    json_set_int(row, "starting", (int64_t)(set->warm_count - ready));
    json_set_int(row, "leased", (int64_t)set->leased);
    if (ready)
        json_set_string(row, "enforcement", sandbox_enforcement(best_warm(set)->sandbox)->text);
    json_set_string(row, "progress", set->progress);
    json_set_string(row, "error", set->error);
    return row;
}

struct json *pool_describe(const struct pool *pool)
{
    struct json *rows = json_new_array();
    LIST_EACH (struct set, set, &pool->sets)
        json_append(rows, describe_set(set));
    return rows;
}
