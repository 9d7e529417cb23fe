#include "pool/sandbox.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "pool/bootstrap.h"
#include "pool/launcher.h"
#include "pool/runtime.h"
#include "proto/stream.h"

#define RESOLVE_WAIT 30.0 /* seconds */
#define EXIT_WAIT    2.0  /* seconds for a launcher that closed its stream to exit with a status */

enum state {
    STATE_NEW,       /* nothing happens until the next turn of the loop */
    STATE_RESOLVING, /* its paths on the host */
    STATE_PREPARING, /* the runtime is getting its engine or image ready */
    STATE_STARTING,  /* launched; the guest has yet to say READY */
    STATE_FAILING,   /* the stream closed before READY, or diagnose() has finished */
    STATE_READY,
    STATE_DIAGNOSING, /* it has died, and the runtime is finding out why */
    STATE_ENDED,
};

struct sandbox {
    enum state state;
    const struct pool_env *pool_env;
    struct spec *spec;
    char *name;
    void *runtime_state;
    struct runtime_waiter waiter;
    struct offload *resolver;
    struct host_paths *paths; /* until the launch */
    int zygote_fd;            /* likewise; -1 unless a zygote forks it */
    struct launcher *launcher;
    struct timer *timer;

    struct stream *guest_stream;
    struct buf input;
    struct bootstrap bootstrap;
    TAILQ_HEAD(, channel) channels;
    uint32_t last_channel;
    double paused_at;   /* 0 while the stream is read */
    double paused_time; /* seconds, in the pauses that have ended */

    struct enforcement enforcement;
    struct counters relayed;
    bool has_long_cpu_period;

    const struct sandbox_handlers *handlers;
    void (*gone)(void *context);
    void *context;
};

static void on_gone(void *context)
{
    struct sandbox *sandbox = context;
    sandbox->gone(sandbox->context);
    timer_free(sandbox->timer);
    buf_free(&sandbox->input);
    bootstrap_free(&sandbox->bootstrap);
    spec_unref(sandbox->spec);
    free(sandbox->name);
    free(sandbox);
}

/* The struct itself stays until a later turn of the loop, so callers may go on looking at it. */
static void end(struct sandbox *sandbox, bool broken)
{
    enum state was = sandbox->state;
    if (was == STATE_ENDED)
        return;
    sandbox->state = STATE_ENDED;
    timer_stop(sandbox->timer);
    offload_abandon(TAKE(sandbox->resolver));
    host_paths_free(TAKE(sandbox->paths));
    mem_close_at(&sandbox->zygote_fd);
    stream_free(TAKE(sandbox->guest_stream));
    if (was == STATE_PREPARING || was == STATE_DIAGNOSING)
        sandbox->spec->runtime->cancel(sandbox->runtime_state, &sandbox->waiter);

    enum launcher_ending ending = was != STATE_READY ? LAUNCHER_UNSTARTED
                                  : broken           ? LAUNCHER_BROKEN
                                                     : LAUNCHER_RELEASED;
    if (sandbox->launcher)
        launcher_end(sandbox->launcher, ending, on_gone, sandbox);
    else
        timer_start(sandbox->timer, 0);
}

void sandbox_abort(struct sandbox *sandbox, const char *reason)
{
    if (sandbox->state == STATE_ENDED)
        return;
    autofree char *kept = mem_strdup(reason); /* it may be the runtime's, or the owner's */
    end(sandbox, true);
    sandbox->handlers->lost(sandbox->context, kept);
    for (struct channel *channel; (channel = TAILQ_FIRST(&sandbox->channels));)
        channel->lost(channel->context, kept);
}

void sandbox_free(struct sandbox *sandbox, void (*gone)(void *context), void *context)
{
    sandbox->gone = gone;
    sandbox->context = context;
    end(sandbox, false);
}

static void fail_to_start(struct sandbox *sandbox)
{
    autofree char *reason = launcher_explain(sandbox->launcher);
    sandbox_abort(sandbox, reason);
}

static void on_diagnosed(struct runtime_waiter *waiter, const char *reason)
{
    struct sandbox *sandbox = waiter->context;
    sandbox->state = STATE_FAILING;
    sandbox->relayed.oom_kills += waiter->out_of_memory;
    sandbox_abort(sandbox, reason);
}

static void on_died(struct sandbox *sandbox)
{
    const struct runtime *runtime = sandbox->spec->runtime;
    if (runtime->diagnose) {
        stream_free(TAKE(sandbox->guest_stream));
        sandbox->state = STATE_DIAGNOSING;
        sandbox->waiter.done = on_diagnosed;
        runtime->diagnose(sandbox->runtime_state, &sandbox->waiter);
        return;
    }
    const char *words = launcher_last_line(sandbox->launcher);
    autofree char *reason = mem_printf("its init process ended%s%s", *words ? ": " : "", words);
    sandbox_abort(sandbox, reason);
}

static void on_launcher_exit(void *context)
{
    struct sandbox *sandbox = context;
    if (sandbox->state == STATE_READY)
        on_died(sandbox);
    else if (sandbox->state != STATE_DIAGNOSING)
        fail_to_start(sandbox);
}

static void on_stream_closed(void *context)
{
    struct sandbox *sandbox = context;
    if (sandbox->state == STATE_READY) {
        on_died(sandbox);
    } else {
        sandbox->state = STATE_FAILING;
        timer_start(sandbox->timer, EXIT_WAIT);
    }
}

static bool on_ready(struct sandbox *sandbox, const struct frame *frame)
{
    autojson struct json *facts = frame_message(frame);
    if (!facts)
        return false;
    if (sandbox->spec->runtime->has_engine)
        sandbox->enforcement = enforcement_of_engine(facts, sandbox->spec);
    struct error err;
    if (enforcement_check(&sandbox->enforcement, sandbox->pool_env, sandbox->spec, &err) < 0) {
        sandbox_abort(sandbox, err.text);
        return true;
    }
    sandbox->state = STATE_READY;
    launcher_forget_output(sandbox->launcher);
    if (!stream_backlog(sandbox->guest_stream))
        buf_free(stream_output(sandbox->guest_stream)); /* the bootstrap left a large buffer */
    timer_stop(sandbox->timer);
    sandbox->handlers->ready(sandbox->context);
    return true;
}

static bool dispatch(struct sandbox *sandbox, const struct frame *frame)
{
    if (sandbox->state != STATE_READY)
        return frame->type == FRAME_READY
                   ? on_ready(sandbox, frame)
                   : bootstrap_received(&sandbox->bootstrap, frame, sandbox->guest_stream);
    LIST_EACH (struct channel, channel, &sandbox->channels)
        if (channel->id == frame->call)
            return channel->received(channel->context, frame);
    return false;
}

static void on_received(void *context)
{
    struct sandbox *sandbox = context;
    bool was_starting = sandbox->state != STATE_READY;
    struct frame frame;
    for (int found;
         sandbox->state != STATE_ENDED && (found = frame_peek(&sandbox->input, &frame));) {
        if (found > 0 && dispatch(sandbox, &frame))
            buf_consume(&sandbox->input, FRAME_HEADER_SIZE + frame.length);
        else if (sandbox->state == STATE_READY)
            sandbox_abort(sandbox, "its guest broke the protocol");
        else
            sandbox_abort(sandbox, "something other than the guest answered; the profile's "
                                   "\"python\" must be an interpreter that prints nothing itself");
    }
    if (was_starting && !sandbox->input.length)
        buf_free(&sandbox->input); /* the guest's bytecode left a large buffer */
}

static const struct stream_handlers stream_handlers = {.received = on_received,
                                                       .closed = on_stream_closed};

static void launch(struct sandbox *sandbox)
{
    const struct pool_env *pool_env = sandbox->pool_env;
    struct spec *spec = sandbox->spec;
    enum guest_cgroup cgroup = GUEST_CGROUP_ENGINE;
    struct error err;
    int guest_fd = -1;
    int result = 0;
    if (!spec->runtime->has_engine) {
        cgroup = pool_env->cgroups ? GUEST_CGROUP_DAEMON : GUEST_CGROUP_NONE;
        sandbox->enforcement = enforcement_of_host(pool_env, spec);
        result = enforcement_check(&sandbox->enforcement, pool_env, spec, &err);
    }
    autoclose int zygote_fd = mem_take_fd(&sandbox->zygote_fd);
    bool is_trusted = !sandbox->paths->python_is_projects;
    const struct launcher_request request = {
        .pool_env = pool_env,
        .spec = spec,
        .paths = sandbox->paths,
        .name = sandbox->name,
        .runtime_state = sandbox->runtime_state,
        .bytecode_fd = bootstrap_offer(&sandbox->bootstrap, is_trusted),
        .zygote_fd = zygote_fd,
        .is_zygote = sandbox->bootstrap.is_zygote,
        .exited = on_launcher_exit,
        .context = sandbox,
    };
    if (result == 0)
        sandbox->launcher = launcher_start(&request, &guest_fd, &err);
    sandbox->bootstrap.toolchains = TAKE(sandbox->paths->toolchains);
    host_paths_free(TAKE(sandbox->paths));
    if (!sandbox->launcher) {
        sandbox_abort(sandbox, err.text);
        return;
    }
    sandbox->guest_stream =
        stream_new(pool_env->loop, guest_fd, &sandbox->input, &stream_handlers, sandbox);
    sandbox->bootstrap.cgroup = cgroup;
    if (zygote_fd >= 0)
        bootstrap_begin_forked(&sandbox->bootstrap, sandbox->guest_stream);
    else
        bootstrap_begin(sandbox->guest_stream);
    timer_start(sandbox->timer, spec->runtime->start_timeout);
}

static void on_progress(struct runtime_waiter *waiter, const char *message)
{
    struct sandbox *sandbox = waiter->context;
    sandbox->handlers->progress(sandbox->context, message);
}

static void on_prepared(struct runtime_waiter *waiter, const char *failure)
{
    struct sandbox *sandbox = waiter->context;
    sandbox->state = STATE_STARTING;
    if (failure)
        sandbox_abort(sandbox, failure);
    else
        launch(sandbox);
}

static void on_resolved(void *context, struct host_paths *paths, const char *failure)
{
    struct sandbox *sandbox = context;
    const struct runtime *runtime = sandbox->spec->runtime;
    sandbox->resolver = NULL;
    sandbox->paths = paths;
    timer_stop(sandbox->timer);
    if (failure || !runtime->prepare) {
        on_prepared(&sandbox->waiter, failure);
    } else {
        sandbox->state = STATE_PREPARING;
        runtime->prepare(sandbox->runtime_state, &sandbox->waiter);
    }
}

static void on_timer(void *context)
{
    struct sandbox *sandbox = context;
    if (sandbox->state == STATE_NEW) {
        sandbox->state = STATE_RESOLVING;
        timer_start(sandbox->timer, RESOLVE_WAIT);
        sandbox->resolver =
            host_paths_resolve(sandbox->pool_env, sandbox->spec, on_resolved, sandbox);
    } else if (sandbox->state == STATE_RESOLVING) {
        sandbox_abort(sandbox,
                      "the file system of its workspace, its mounts or its Python does not "
                      "answer; check for a hung mount");
    } else if (sandbox->state == STATE_STARTING) {
        autofree char *words = launcher_explain(sandbox->launcher);
        autofree char *reason =
            mem_printf("it was not ready after %s: %s",
                       units_duration(sandbox->spec->runtime->start_timeout).text, words);
        sandbox_abort(sandbox, reason);
    } else if (sandbox->state == STATE_FAILING) {
        fail_to_start(sandbox);
    } else {
        on_gone(sandbox);
    }
}

struct sandbox *sandbox_new(const struct pool_env *pool_env, struct spec *spec, void *runtime_state,
                            struct bytecode_cache *bytecode,
                            const struct sandbox_handlers *handlers, void *context)
{
    autofree char *prefix = pool_env_name_prefix(pool_env);
    struct buf name = {0};
    buf_add_text(&name, prefix);
    text_add_random(&name, 5);

    struct sandbox *sandbox = mem_alloc(sizeof *sandbox);
    *sandbox = (struct sandbox){
        .pool_env = pool_env,
        .spec = spec_ref(spec),
        .name = buf_take(&name),
        .runtime_state = runtime_state,
        .waiter = {.spec = spec, .progress = on_progress, .done = on_prepared, .context = sandbox},
        .zygote_fd = -1,
        .timer = timer_new(pool_env->loop, on_timer, sandbox),
        .bootstrap = {.cache = bytecode, .spec = spec},
        .relayed = {.cpu = -1},
        .handlers = handlers,
        .context = context,
    };
    sandbox->waiter.name = sandbox->name;
    TAILQ_INIT(&sandbox->channels);
    timer_start(sandbox->timer, 0);
    return sandbox;
}

void sandbox_hurry(struct sandbox *sandbox)
{
    sandbox->bootstrap.hurried = true;
}

void sandbox_make_zygote(struct sandbox *sandbox)
{
    sandbox->bootstrap.is_zygote = true;
}

void sandbox_fork_from(struct sandbox *sandbox, const struct sandbox *zygote)
{
    sandbox_hurry(sandbox);
    /* A copy, since the zygote may be lost before the launch. Without one, it starts as usual. */
    sandbox->zygote_fd = fcntl(stream_fd(zygote->guest_stream), F_DUPFD_CLOEXEC, 0);
}

void sandbox_report_breach(struct sandbox *sandbox, const struct breach *breach)
{
    LIST_EACH (struct channel, channel, &sandbox->channels)
        channel->breached(channel->context, breach);
}

bool sandbox_is_ready(const struct sandbox *sandbox)
{
    return sandbox->state == STATE_READY;
}

const char *sandbox_name(const struct sandbox *sandbox)
{
    return sandbox->name;
}

const struct spec *sandbox_spec(const struct sandbox *sandbox)
{
    return sandbox->spec;
}

const struct pool_env *sandbox_pool_env(const struct sandbox *sandbox)
{
    return sandbox->pool_env;
}

const struct enforcement *sandbox_enforcement(const struct sandbox *sandbox)
{
    return &sandbox->enforcement;
}

void sandbox_open(struct sandbox *sandbox, struct channel *channel)
{
    channel->id = ++sandbox->last_channel ? sandbox->last_channel : ++sandbox->last_channel;
    LIST_EACH (struct channel, other, &sandbox->channels) {
        other->overlaps++;
        other->neighbours++;
        channel->overlaps++;
        channel->neighbours++;
        channel->met_long_lived |= other->is_long_lived;
    }
    TAILQ_INSERT_TAIL(&sandbox->channels, channel, link);
}

void sandbox_prolong(struct sandbox *sandbox, struct channel *channel)
{
    channel->is_long_lived = true;
    LIST_EACH (struct channel, other, &sandbox->channels)
        other->met_long_lived |= other != channel;
}

void sandbox_close(struct sandbox *sandbox, struct channel *channel, double cpu)
{
    TAILQ_REMOVE(&sandbox->channels, channel, link);
    LIST_EACH (struct channel, other, &sandbox->channels) {
        other->neighbours--;
        other->neighbours_cpu += cpu;
    }
}

void sandbox_send(struct sandbox *sandbox, const struct channel *channel, enum frame_type type,
                  const struct json *message, const void *body, size_t length)
{
    if (!sandbox->guest_stream)
        return;
    frame_add(stream_output(sandbox->guest_stream), type, channel->id, message, body, length);
    stream_flush(sandbox->guest_stream);
}

size_t sandbox_backlog(const struct sandbox *sandbox)
{
    return sandbox->guest_stream ? stream_backlog(sandbox->guest_stream) : 0;
}

void sandbox_pause(struct sandbox *sandbox, bool paused)
{
    if (sandbox->state != STATE_READY)
        return;
    sandbox->paused_time = sandbox_paused_time(sandbox);
    sandbox->paused_at = paused ? clock_now() : 0;
    stream_pause(sandbox->guest_stream, paused);
}

double sandbox_paused_time(const struct sandbox *sandbox)
{
    return sandbox->paused_time + (sandbox->paused_at > 0 ? clock_now() - sandbox->paused_at : 0);
}

pid_t sandbox_init_pid(const struct sandbox *sandbox)
{
    return launcher_init_pid(sandbox->launcher);
}

struct counters sandbox_counters(const struct sandbox *sandbox)
{
    const struct cgroup *cgroup = launcher_cgroup(sandbox->launcher);
    return cgroup ? cgroup_counters(cgroup) : sandbox->relayed;
}

void sandbox_relay_counters(struct sandbox *sandbox, const struct json *counters)
{
    struct counters *kept = &sandbox->relayed;
    int64_t oom_kills = json_get_int(counters, "oom_kills", 0);
    int64_t refused_forks = json_get_int(counters, "refused_forks", 0);
    kept->oom_kills = oom_kills > kept->oom_kills ? oom_kills : kept->oom_kills;
    kept->refused_forks = refused_forks > kept->refused_forks ? refused_forks : kept->refused_forks;
}

bool sandbox_lengthen_cpu_period(struct sandbox *sandbox)
{
    const struct spec *spec = sandbox->spec;
    if (spec->cpus <= 0 || sandbox->has_long_cpu_period)
        return false;
    sandbox->has_long_cpu_period = true; /* each change would refill the quota */

    const struct cgroup *cgroup = launcher_cgroup(sandbox->launcher);
    struct error err = {0};
    if (spec->runtime->lengthen_cpu_period)
        spec->runtime->lengthen_cpu_period(sandbox->runtime_state, spec, sandbox->name);
    else if (cgroup && cgroup_lengthen_cpu_period(cgroup, spec->cpus, &err) < 0)
        log_warning("%s", err.text);
    return true;
}

uint64_t sandbox_peak_memory(const struct sandbox *sandbox)
{
    const struct cgroup *cgroup = launcher_cgroup(sandbox->launcher);
    return cgroup ? cgroup_peak_memory(cgroup) : 0;
}
