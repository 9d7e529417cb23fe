#include "pool/runtime/engine.h"

#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "pool/cgroup.h"
#include "pool/runtime/container_tracker.h"
#include "pool/runtime/machine.h"
#include "pool/runtime/snap.h"

#define RECHECK_FIRST 1.0 /* seconds until a machine that could not be stopped is tried again */
#define RECHECK_MOST  300.0

enum state {
    STATE_UNKNOWN,
    STATE_PROBING,
    STATE_STARTING_MACHINE, /* the probe failed, and a machine may be starting */
    STATE_REPROBING,        /* it has started */
    STATE_UP,
    STATE_STOPPING_MACHINE, /* a machine may be stopping */
};

/* An image, and the sandboxes that wait for it. A pull goes on when none is left. */
struct image_request {
    TAILQ_ENTRY(image_request) link;
    struct engine *engine;
    char *name;
    TAILQ_HEAD(, runtime_waiter) waiters;
    struct image_search *search; /* NULL until the engine is up */
    char *progress;
    bool retried;
};

struct engine {
    enum state state;
    enum {
        GOAL_SERVE,
        GOAL_IDLE,
        GOAL_CLOSE
    } goal;
    const struct pool_env *pool_env;
    const struct engine_ops *ops;
    struct engine_facts facts;
    struct container_tracker *tracker;
    TAILQ_HEAD(, image_request) requests;
    const struct image *image; /* while its waiters are being launched */

    struct command *probe;
    struct error probe_error; /* why the last probe failed */
    struct machine_task *machine;
    char *progress; /* the machine's */
    struct timer *recheck;
    double recheck_after;
};

static void advance(void *context);
static void probe(struct engine *engine, enum state state);

static void report_progress(struct image_request *request, const char *message)
{
    LIST_EACH (struct runtime_waiter, waiter, &request->waiters)
        waiter->progress(waiter, message);
}

/* Completes each of the request's waiters, and frees it. */
static void finish_request(struct image_request *request, const char *failure)
{
    for (struct runtime_waiter *waiter; (waiter = TAILQ_FIRST(&request->waiters));) {
        TAILQ_REMOVE(&request->waiters, waiter, link);
        waiter->done(waiter, failure);
    }
    TAILQ_REMOVE(&request->engine->requests, request, link);
    free(request->progress);
    free(request->name);
    free(request);
}

static void on_image_progress(void *context, const char *message)
{
    struct image_request *request = context;
    mem_replace(&request->progress, message);
    report_progress(request, message);
}

static void on_image(void *context, const struct image *image, const char *failure,
                     bool engine_failed)
{
    struct image_request *request = context;
    struct engine *engine = request->engine;
    request->search = NULL;
    if (engine_failed && !request->retried) { /* it may have gone down since it was probed */
        request->retried = true;
        engine->state = engine->state == STATE_UP ? STATE_UNKNOWN : engine->state;
    } else {
        engine->image = image;
        finish_request(request, failure);
        engine->image = NULL;
    }
    advance(engine);
}

static void fail_requests(struct engine *engine, const char *failure)
{
    engine->state = STATE_UNKNOWN;
    LIST_EACH_SAFE (struct image_request, request, &engine->requests)
        if (!request->search)
            finish_request(request, failure);
}

static void on_machine_progress(void *context, const char *message)
{
    struct engine *engine = context;
    mem_replace(&engine->progress, message);
    LIST_EACH (struct image_request, request, &engine->requests)
        report_progress(request, message);
}

static void on_machine_started(void *context, enum machine_outcome outcome, const char *why)
{
    struct engine *engine = context;
    engine->machine = NULL;
    mem_replace(&engine->progress, NULL);
    if (outcome == MACHINE_RUNNING)
        probe(engine, STATE_REPROBING);
    else
        fail_requests(engine, why ? why : engine->probe_error.text);
    advance(engine);
}

static bool may_create_machine(const struct engine *engine)
{
    bool allowed = false;
    LIST_EACH (struct image_request, request, &engine->requests)
        LIST_EACH (struct runtime_waiter, waiter, &request->waiters)
            allowed |= json_true(json_get(waiter->spec->settings, "create_machine"));
    return allowed;
}

static void on_probed(void *context, const struct command_result *info)
{
    static const struct machine_handlers handlers = {.progress = on_machine_progress,
                                                     .done = on_machine_started};
    struct engine *engine = context;
    engine->probe = NULL;
    if (engine->ops->read_info(info, &engine->facts, &engine->probe_error) == 0) {
        engine->state = STATE_UP;
        tracker_sweep(engine->tracker);
    } else if (engine->state == STATE_PROBING && engine->goal == GOAL_SERVE &&
               engine->ops->has_machine && engine->facts.remote) {
        engine->state = STATE_STARTING_MACHINE;
        engine->machine =
            machine_start(engine->pool_env, may_create_machine(engine), &handlers, engine);
    } else {
        fail_requests(engine, engine->probe_error.text);
    }
    advance(engine);
}

static void probe(struct engine *engine, enum state state)
{
    struct command_plan plan = {.program = engine->ops->program,
                                .arguments = engine->ops->info_arguments,
                                .done = on_probed,
                                .context = engine};
    engine->state = state;
    engine->probe = command_start(engine->pool_env->loop, &plan);
}

static void on_machine_stopped(void *context, enum machine_outcome outcome, const char *why)
{
    struct engine *engine = context;
    engine->machine = NULL;
    engine->state = STATE_UNKNOWN;
    mem_replace(&engine->progress, NULL);
    if (why && engine->recheck_after == RECHECK_FIRST)
        pool_env_event(engine->pool_env, "runtime", "the podman machine is left running: %s", why);
    if (engine->goal == GOAL_IDLE && why) {
        timer_start(engine->recheck, engine->recheck_after);
        double longer = 2 * engine->recheck_after;
        engine->recheck_after = longer < RECHECK_MOST ? longer : RECHECK_MOST;
    } else if (engine->goal == GOAL_IDLE) {
        engine->goal = GOAL_SERVE;
    }
    advance(engine);
}

static void serve(struct engine *engine)
{
    static const struct image_handlers handlers = {.progress = on_image_progress, .done = on_image};
    LIST_EACH_SAFE (struct image_request, request, &engine->requests) {
        if (request->search)
            continue;
        if (TAILQ_EMPTY(&request->waiters))
            finish_request(request, NULL);
        else if (engine->state == STATE_UNKNOWN)
            probe(engine, STATE_PROBING);
        else if (engine->state == STATE_UP)
            request->search = image_find(engine->pool_env, engine->ops->program, request->name,
                                         &handlers, request);
    }
}

static void stop_machine_unless_busy(struct engine *engine)
{
    static const struct machine_handlers handlers = {.progress = on_machine_progress,
                                                     .done = on_machine_stopped};
    if (engine->probe || engine->machine || tracker_is_busy(engine->tracker) ||
        !TAILQ_EMPTY(&engine->requests) || timer_running(engine->recheck))
        return;
    if (!engine->ops->has_machine || !(engine->facts.remote || machine_was_started()))
        return;
    engine->state = STATE_STOPPING_MACHINE;
    engine->machine = machine_stop(engine->pool_env, &handlers, engine);
}

static void close_unless_busy(struct engine *engine)
{
    command_cancel(TAKE(engine->probe));
    if (engine->machine && machine_cancel(engine->machine))
        engine->machine = NULL;
    if (engine->machine || tracker_is_busy(engine->tracker))
        return;
    tracker_free(engine->tracker);
    timer_free(engine->recheck);
    free(engine->progress);
    free(engine);
}

/* Takes the next step towards the engine's goal. It may free the engine. */
static void advance(void *context)
{
    struct engine *engine = context;
    serve(engine);
    if (engine->goal == GOAL_IDLE)
        stop_machine_unless_busy(engine);
    else if (engine->goal == GOAL_CLOSE)
        close_unless_busy(engine);
}

static void add_listing(struct strv *arguments, const struct strv *labels)
{
    STRV_ADD(arguments, "ps", "--all", "--format={{.Names}}");
    STRV_FOREACH (label, labels)
        strv_printf(arguments, "--filter=label=%s", label);
}

static const struct tracker_commands commands = {
    .noun = "containers",
    .add_listing = add_listing,
    .removal = COMMAND_WORDS("rm", "--force", "--volumes", "--"),
};

void *engine_open(const struct pool_env *pool_env, const struct engine_ops *ops)
{
    autostrv struct strv client = {0};
    STRV_ADD(&client, ops->program);
    struct engine *engine = mem_alloc(sizeof *engine);
    engine->pool_env = pool_env;
    engine->ops = ops;
    engine->tracker = tracker_new(pool_env, ops->program, &client, &commands, advance, engine);
    engine->recheck = timer_new(pool_env->loop, advance, engine);
    TAILQ_INIT(&engine->requests);
    if (tracker_needs_sweep(engine->tracker))
        tracker_sweep(engine->tracker);
    return engine;
}

static struct image_request *request_for(struct engine *engine, const char *name)
{
    LIST_EACH (struct image_request, request, &engine->requests)
        if (text_equal(request->name, name))
            return request;
    struct image_request *request = mem_alloc(sizeof *request);
    request->engine = engine;
    request->name = mem_strdup(name);
    TAILQ_INIT(&request->waiters);
    TAILQ_INSERT_TAIL(&engine->requests, request, link);
    return request;
}

static void sweep_if_due(struct engine *engine)
{
    if (engine->state == STATE_UP && tracker_needs_sweep(engine->tracker))
        tracker_sweep(engine->tracker);
}

void engine_prepare(void *state, struct runtime_waiter *waiter)
{
    struct engine *engine = state;
    engine->goal = GOAL_SERVE;
    timer_stop(engine->recheck);
    if (engine->state == STATE_STOPPING_MACHINE && machine_cancel(engine->machine)) {
        engine->machine = NULL;
        engine->state = STATE_UNKNOWN;
    }
    struct image_request *request = request_for(engine, container_image_name(waiter->spec));
    TAILQ_INSERT_TAIL(&request->waiters, waiter, link);
    if (request->progress || engine->progress)
        waiter->progress(waiter, request->progress ? request->progress : engine->progress);
    sweep_if_due(engine);
    advance(engine);
}

void engine_cancel(void *state, struct runtime_waiter *waiter)
{
    struct image_request *request = request_for(state, container_image_name(waiter->spec));
    TAILQ_REMOVE(&request->waiters, waiter, link);
}

int engine_launch(void *state, struct launch *launch, struct error *err)
{
    struct engine *engine = state;
    int result = container_add_options(launch, engine->ops, &engine->facts, engine->image, err);
    if (result < 0)
        return result;
    STRV_FOREACH (label, tracker_labels(engine->tracker))
        strv_printf(&launch->spawn.argv, "--label=%s", label);
    container_add_guest(launch, engine->image);
    if ((result = engine->ops->add_environment(&launch->spawn.env, &engine->facts, err)) < 0)
        return result;
    if (!(launch->spawn.folder = tracker_add(engine->tracker, launch->name, err)))
        return -EIO;
    return runtime_start(launch, err);
}

char *engine_explain(void *state, const struct spec *spec, const char *output, int status)
{
    const struct engine *engine = state;
    autofree char *reason = container_explain(NULL, spec, output, status);
    if (engine->facts.is_snap && snap_may_have_caused(reason))
        return mem_printf("%s (" SNAP_ADVICE ")", reason);
    return TAKE(reason);
}

static void on_updated(void *context, const struct command_result *result)
{
    if (!result->succeeded)
        log_warning("cannot lengthen the CPU period of a container that is slow to stop a run: %s",
                    result->error_text);
}

void engine_lengthen_cpu_period(void *state, const struct spec *spec, const char *name)
{
    const struct engine *engine = state;
    autostrv struct strv arguments = {0};
    STRV_ADD(&arguments, "update");
    container_add_cpu_quota(&arguments, spec, LONG_CPU_PERIOD_US);
    STRV_ADD(&arguments, "--", name);
    struct command_plan plan = {.program = engine->ops->program,
                                .arguments = (const char *const *)arguments.items,
                                .done = on_updated};
    command_start(engine->pool_env->loop, &plan);
}

/* A client that exits of itself has removed its container, as --rm asked. */
void engine_remove(void *state, const struct spec *spec, const char *name, bool exited)
{
    struct engine *engine = state;
    tracker_remove(engine->tracker, name, exited);
}

void engine_idle(void *state)
{
    struct engine *engine = state;
    sweep_if_due(engine);
    engine->goal = GOAL_IDLE;
    engine->recheck_after = RECHECK_FIRST;
    advance(engine);
}

void engine_close(void *state)
{
    struct engine *engine = state;
    engine->goal = GOAL_CLOSE;
    timer_stop(engine->recheck);
    LIST_EACH (struct image_request, request, &engine->requests)
        image_cancel(TAKE(request->search));
    advance(engine);
}
