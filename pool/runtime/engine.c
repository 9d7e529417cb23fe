#include "pool/runtime/engine.h"

#include <errno.h>

#include "base/text.h"
#include "base/timer.h"
#include "pool/runtime/container_tracker.h"
#include "pool/runtime/machine.h"

#define RECHECK_FIRST 1.0 /* seconds until a machine that could not be stopped is tried again */
#define RECHECK_MOST  300.0

enum state {
    STATE_UNKNOWN,
    STATE_PROBING,
    STATE_WAKING,    /* the probe failed, and a machine may be starting */
    STATE_REPROBING, /* it has started */
    STATE_UP,
    STATE_RESTING, /* a machine may be stopping */
};

/* An image, and the sandboxes that wait for it. A pull goes on when none is left. */
struct need {
    TAILQ_ENTRY(need) link;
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
        GOAL_REST,
        GOAL_CLOSE
    } goal;
    const struct site *site;
    const struct dialect *dialect;
    struct engine_facts facts;
    struct roster *roster;
    TAILQ_HEAD(, need) needs;
    const struct image *image; /* while its waiters are being launched */

    struct command *probe;
    struct error down; /* why the last one failed */
    struct machine_task *machine;
    char *progress; /* the machine's */
    struct timer *recheck;
    double recheck_after;
};

static void advance(void *context);
static void probe(struct engine *engine, enum state state);

static void tell(struct need *need, const char *message)
{
    LIST_EACH (struct runtime_waiter, waiter, &need->waiters)
        waiter->progress(waiter, message);
}

/* Ends the need, and whatever still waits for it. */
static void satisfy(struct need *need, const char *failure)
{
    for (struct runtime_waiter *waiter; (waiter = TAILQ_FIRST(&need->waiters));) {
        TAILQ_REMOVE(&need->waiters, waiter, link);
        waiter->done(waiter, failure);
    }
    TAILQ_REMOVE(&need->engine->needs, need, link);
    free(need->progress);
    free(need->name);
    free(need);
}

static void on_image_progress(void *context, const char *message)
{
    struct need *need = context;
    mem_replace(&need->progress, message);
    tell(need, message);
}

static void on_image(void *context, const struct image *image, const char *failure,
                     bool engine_failed)
{
    struct need *need = context;
    struct engine *engine = need->engine;
    need->search = NULL;
    if (engine_failed && !need->retried) { /* it may have gone down since it was probed */
        need->retried = true;
        engine->state = engine->state == STATE_UP ? STATE_UNKNOWN : engine->state;
    } else {
        engine->image = image;
        satisfy(need, failure);
        engine->image = NULL;
    }
    advance(engine);
}

static void give_up(struct engine *engine, const char *failure)
{
    engine->state = STATE_UNKNOWN;
    LIST_EACH_SAFE (struct need, need, &engine->needs)
        if (!need->search)
            satisfy(need, failure);
}

static void on_machine_progress(void *context, const char *message)
{
    struct engine *engine = context;
    mem_replace(&engine->progress, message);
    LIST_EACH (struct need, need, &engine->needs)
        tell(need, message);
}

static void on_woken(void *context, enum machine_outcome outcome, const char *why)
{
    struct engine *engine = context;
    engine->machine = NULL;
    mem_replace(&engine->progress, NULL);
    if (outcome == MACHINE_RUNNING)
        probe(engine, STATE_REPROBING);
    else
        give_up(engine, why ? why : engine->down.text);
    advance(engine);
}

static bool may_create_machine(const struct engine *engine)
{
    bool allowed = false;
    LIST_EACH (struct need, need, &engine->needs)
        LIST_EACH (struct runtime_waiter, waiter, &need->waiters)
            allowed |= json_true(json_get(waiter->spec->settings, "create_machine"));
    return allowed;
}

static void on_probed(void *context, const struct command_result *info)
{
    static const struct machine_handlers handlers = {on_machine_progress, on_woken};
    struct engine *engine = context;
    engine->probe = NULL;
    if (engine->dialect->read_info(info, &engine->facts, &engine->down) == 0) {
        engine->state = STATE_UP;
        roster_sweep(engine->roster);
    } else if (engine->state == STATE_PROBING && engine->goal == GOAL_SERVE &&
               engine->dialect->has_machine && engine->facts.remote) {
        engine->state = STATE_WAKING;
        engine->machine =
            machine_start(engine->site, may_create_machine(engine), &handlers, engine);
    } else {
        give_up(engine, engine->down.text);
    }
    advance(engine);
}

static void probe(struct engine *engine, enum state state)
{
    struct command_plan plan = {engine->dialect->program, engine->dialect->info_arguments,
                                .done = on_probed, .context = engine};
    engine->state = state;
    engine->probe = command_start(engine->site->loop, &plan);
}

static void on_rested(void *context, enum machine_outcome outcome, const char *why)
{
    struct engine *engine = context;
    engine->machine = NULL;
    engine->state = STATE_UNKNOWN;
    mem_replace(&engine->progress, NULL);
    if (why && engine->recheck_after == RECHECK_FIRST)
        site_event(engine->site, "runtime", "the podman machine is left running: %s", why);
    if (engine->goal == GOAL_REST && why) {
        timer_start(engine->recheck, engine->recheck_after);
        double longer = 2 * engine->recheck_after;
        engine->recheck_after = longer < RECHECK_MOST ? longer : RECHECK_MOST;
    } else if (engine->goal == GOAL_REST) {
        engine->goal = GOAL_SERVE;
    }
    advance(engine);
}

static void serve(struct engine *engine)
{
    static const struct image_handlers handlers = {on_image_progress, on_image};
    LIST_EACH_SAFE (struct need, need, &engine->needs) {
        if (need->search)
            continue;
        if (TAILQ_EMPTY(&need->waiters))
            satisfy(need, NULL);
        else if (engine->state == STATE_UNKNOWN)
            probe(engine, STATE_PROBING);
        else if (engine->state == STATE_UP)
            need->search =
                image_find(engine->site, engine->dialect->program, need->name, &handlers, need);
    }
}

static void rest_when_quiet(struct engine *engine)
{
    static const struct machine_handlers handlers = {on_machine_progress, on_rested};
    if (engine->probe || engine->machine || roster_is_busy(engine->roster) ||
        !TAILQ_EMPTY(&engine->needs) || timer_running(engine->recheck))
        return;
    if (!engine->dialect->has_machine || !(engine->facts.remote || machine_was_started()))
        return;
    engine->state = STATE_RESTING;
    engine->machine = machine_stop(engine->site, &handlers, engine);
}

static void close_when_quiet(struct engine *engine)
{
    command_cancel(TAKE(engine->probe));
    if (engine->machine && machine_cancel(engine->machine))
        engine->machine = NULL;
    if (engine->machine || roster_is_busy(engine->roster))
        return;
    roster_free(engine->roster);
    timer_free(engine->recheck);
    free(engine->progress);
    free(engine);
}

/* Takes whatever step is due. It may free the engine. */
static void advance(void *context)
{
    struct engine *engine = context;
    serve(engine);
    if (engine->goal == GOAL_REST)
        rest_when_quiet(engine);
    else if (engine->goal == GOAL_CLOSE)
        close_when_quiet(engine);
}

static void add_listing(struct strv *arguments, const struct strv *labels)
{
    STRV_ADD(arguments, "ps", "--all", "--format={{.Names}}");
    STRV_FOREACH (label, labels)
        strv_printf(arguments, "--filter=label=%s", label);
}

static const struct roster_verbs verbs = {
    .things = "containers",
    .add_listing = add_listing,
    .removal = COMMAND_WORDS("rm", "--force", "--volumes", "--"),
};

void *engine_open(const struct site *site, const struct dialect *dialect)
{
    autostrv struct strv client = {0};
    STRV_ADD(&client, dialect->program);
    struct engine *engine = mem_alloc(sizeof *engine);
    engine->site = site;
    engine->dialect = dialect;
    engine->roster = roster_new(site, dialect->program, &client, &verbs, advance, engine);
    engine->recheck = timer_new(site->loop, advance, engine);
    TAILQ_INIT(&engine->needs);
    if (roster_needs_sweep(engine->roster))
        roster_sweep(engine->roster);
    return engine;
}

static struct need *need_for(struct engine *engine, const char *name)
{
    LIST_EACH (struct need, need, &engine->needs)
        if (text_equal(need->name, name))
            return need;
    struct need *need = mem_alloc(sizeof *need);
    need->engine = engine;
    need->name = mem_strdup(name);
    TAILQ_INIT(&need->waiters);
    TAILQ_INSERT_TAIL(&engine->needs, need, link);
    return need;
}

static void sweep_if_due(struct engine *engine)
{
    if (engine->state == STATE_UP && roster_needs_sweep(engine->roster))
        roster_sweep(engine->roster);
}

void engine_prepare(void *state, struct runtime_waiter *waiter)
{
    struct engine *engine = state;
    engine->goal = GOAL_SERVE;
    timer_stop(engine->recheck);
    if (engine->state == STATE_RESTING && machine_cancel(engine->machine)) {
        engine->machine = NULL;
        engine->state = STATE_UNKNOWN;
    }
    struct need *need = need_for(engine, container_image_name(waiter->spec));
    TAILQ_INSERT_TAIL(&need->waiters, waiter, link);
    if (need->progress || engine->progress)
        waiter->progress(waiter, need->progress ? need->progress : engine->progress);
    sweep_if_due(engine);
    advance(engine);
}

void engine_cancel(void *state, struct runtime_waiter *waiter)
{
    struct need *need = need_for(state, container_image_name(waiter->spec));
    TAILQ_REMOVE(&need->waiters, waiter, link);
}

int engine_launch(void *state, struct launch *launch, struct error *err)
{
    struct engine *engine = state;
    int result = container_add_options(launch, engine->dialect, &engine->facts, engine->image, err);
    if (result < 0)
        return result;
    STRV_FOREACH (label, roster_labels(engine->roster))
        strv_printf(&launch->spawn.argv, "--label=%s", label);
    container_add_guest(launch, engine->image);
    if ((result = engine->dialect->add_environment(&launch->spawn.env, &engine->facts, err)) < 0)
        return result;
    if (!(launch->spawn.folder = roster_add(engine->roster, launch->name, err)))
        return -EIO;
    return runtime_start(launch, err);
}

/* A client that exits of itself has removed its container, as --rm asked. */
void engine_remove(void *state, const struct spec *spec, const char *name, bool exited)
{
    struct engine *engine = state;
    roster_remove(engine->roster, name, exited);
}

void engine_rest(void *state)
{
    struct engine *engine = state;
    sweep_if_due(engine);
    engine->goal = GOAL_REST;
    engine->recheck_after = RECHECK_FIRST;
    advance(engine);
}

void engine_close(void *state)
{
    struct engine *engine = state;
    engine->goal = GOAL_CLOSE;
    timer_stop(engine->recheck);
    LIST_EACH (struct need, need, &engine->needs)
        image_cancel(TAKE(need->search));
    advance(engine);
}
