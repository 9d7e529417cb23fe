#include "pool/job.h"

#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/timer.h"
#include "pool/meter.h"
#include "pool/stop_timeout.h"
#include "pool/stopwatch.h"

#define CHECK_INTERVAL      0.1 /* seconds */
#define CHECK_INTERVAL_MIN  0.005
#define LONG_CHECK_INTERVAL 1.0
#define IN_FLIGHT_MAX       (8 * MIB) /* of output that was on its way when it was paused */
/* Answers that a guest has asked for and not read. */
#define BACKLOG_MAX (256 * MIB)
#define CPU_OVERRUN 1.0        /* seconds that a call may use between its limit and its end */
#define BODY_PIECE  (60 * KIB) /* with its header, it fits in a pipe */

struct job {
    struct sandbox *sandbox;
    struct channel channel;
    struct job_limits limits;
    struct meter meter;
    struct timer *timer;

    enum job_end end; /* JOB_EXITED until it is asked to stop */
    struct breaches breaches;
    uint64_t output;
    double started;
    struct stopwatch stopwatch;
    struct stop_timeout stop_timeout; /* once it is asked to stop */
    bool wants_stdin;
    bool is_paused;
    uint64_t output_at_pause;

    const struct job_handlers *handlers;
    void *context;
};

static double counted_time(struct job *job)
{
    return stopwatch_read(&job->stopwatch, job->channel.neighbours == 0);
}

static void stop(struct job *job, enum job_end end, struct breach *breach)
{
    if (job->end != JOB_EXITED)
        return;
    job->end = end;
    if (breach) {
        breach->stopped = true;
        breach_add(&job->breaches, breach);
    }
    sandbox_send(job->sandbox, &job->channel, FRAME_STOP, NULL, NULL, 0);
    sandbox_pause(job->sandbox, false); /* so that its confirmation is read */
    timer_start(job->timer, CHECK_INTERVAL);
}

static void await_confirmation(struct job *job)
{
    sandbox_pause(job->sandbox, false); /* another call may have paused it again */
    if (stop_timeout_expired(&job->stop_timeout, job->sandbox, CHECK_INTERVAL))
        sandbox_abort(job->sandbox, "it did not confirm that a stopped run had ended");
    else
        timer_start(job->timer, CHECK_INTERVAL);
}

static void schedule_check(struct job *job)
{
    double left = job->limits.wall_time - job->stopwatch.counted;
    double most = job->limits.is_long_lived ? LONG_CHECK_INTERVAL : CHECK_INTERVAL;
    timer_start(job->timer, MIN(MAX(left, CHECK_INTERVAL_MIN), most));
}

static void check_limits(struct job *job)
{
    struct breach breach = {BREACH_WALL_TIME, BREACH_BY_DAEMON, job->limits.wall_time,
                            counted_time(job), .shared = false};
    if (breach.observed >= breach.limit || meter_exceeded(&job->meter, &breach))
        stop(job, JOB_BREACHED, &breach);
    else
        schedule_check(job);
}

static void on_timer(void *context)
{
    struct job *job = context;
    if (job->end == JOB_EXITED)
        check_limits(job);
    else
        await_confirmation(job);
}

static struct job_outcome measure(struct job *job, const struct json *done, const char *lost)
{
    meter_update(&job->meter, done);
    struct job_outcome outcome = {
        .end = lost && job->end == JOB_EXITED ? JOB_LOST : job->end,
        .exit_code = done ? (int)(json_get_int(done, "exit", 1) & 0xFF) : -1,
        .signal = (int)(json_get_int(done, "signal", 0) & 0x7F),
        .duration = clock_now() - job->started,
        .peak_memory = job->meter.peak_memory,
        .breaches = job->breaches,
        .sandbox_lost = lost,
        .done = done,
    };
    bool killed = job->end == JOB_EXITED && outcome.exit_code == 128 + SIGKILL;
    outcome.cpu = meter_finish(&job->meter, done, killed, &outcome.breaches);
    return outcome;
}

static void finish(struct job *job, const struct json *done, const char *lost)
{
    struct job_outcome outcome = measure(job, done, lost);
    if (job->is_paused)
        sandbox_pause(job->sandbox, false);
    /* Capped at the call's allowance. Otherwise a guest could overstate one call's CPU time to hide
     * another's. */
    double due = job->limits.cpu_time + CPU_OVERRUN;
    sandbox_close(job->sandbox, &job->channel,
                  outcome.cpu < 0 || outcome.cpu > due ? due : outcome.cpu);
    timer_free(job->timer);
    job->handlers->done(job->context, &outcome);
    free(job);
}

static void on_output(struct job *job, const struct frame *frame)
{
    job->output += frame->length;
    job->handlers->output(job->context, frame->type == FRAME_STDERR, frame->payload, frame->length);
    if (job->is_paused && job->end == JOB_EXITED &&
        job->output - job->output_at_pause > IN_FLIGHT_MAX)
        sandbox_pause(job->sandbox, true);
    if (job->output > job->limits.output)
        stop(job, JOB_BREACHED,
             &(struct breach){BREACH_OUTPUT, BREACH_BY_DAEMON, (double)job->limits.output,
                              (double)job->output, .shared = false});
}

static void on_usage(struct job *job, const struct json *usage)
{
    meter_update(&job->meter, usage);
    /* Kept only during a wait: an earlier value would be stale when the next wait begins. */
    job->stopwatch.active = job->stopwatch.holds && json_true(json_get(usage, "active"));
}

static void ask_for_stdin(struct job *job)
{
    job->wants_stdin = true;
    job->handlers->want_stdin(job->context);
}

/* A job that is being stopped goes on to its DONE instead. */
static void on_left(struct job *job, const struct json *message)
{
    if (job->end != JOB_EXITED)
        return;
    struct job_outcome outcome = measure(job, message, NULL);
    job->handlers->left(job->context, &outcome, json_get_string(message, "commands"));
}

static bool on_frame(void *context, const struct frame *frame)
{
    struct job *job = context;
    if (frame->type == FRAME_STDOUT || frame->type == FRAME_STDERR) {
        on_output(job, frame);
        return true;
    }
    autojson struct json *message = frame_message(frame);
    if (!message)
        return false;
    bool reads_answers = sandbox_backlog(job->sandbox) <= BACKLOG_MAX;
    if (frame->type == FRAME_OUTBOUND) {
        size_t length;
        const char *data = frame_body(frame, &length);
        return job->handlers->outbound && reads_answers &&
               job->handlers->outbound(job->context, message, data, length);
    }
    if (frame->type == FRAME_DONE)
        finish(job, message, NULL);
    else if (frame->type == FRAME_USAGE)
        on_usage(job, message);
    else if (frame->type == FRAME_REPORT && job->handlers->report)
        job->handlers->report(job->context, message);
    else if (frame->type == FRAME_EVENT && job->handlers->event)
        job->handlers->event(job->context, message);
    else if (frame->type == FRAME_LEFT && job->handlers->left &&
             json_get_string(message, "commands"))
        on_left(job, message);
    else if (frame->type == FRAME_REQUEST && job->handlers->request && reads_answers)
        job->handlers->request(job->context, message);
    else if (frame->type == FRAME_WANT_STDIN && job->handlers->want_stdin && !job->wants_stdin &&
             reads_answers)
        ask_for_stdin(job);
    else
        return false;
    return true;
}

static void on_lost(void *context, const char *reason)
{
    finish(context, NULL, reason);
}

static void on_breached(void *context, const struct breach *breach)
{
    struct breach own = *breach;
    stop(context, JOB_BREACHED, &own);
}

/* A large body follows in pieces, so that init passes it on without ever holding all of it. */
static void send_start(struct job *job, const struct json *request, const char *body, size_t length)
{
    if (length <= BODY_PIECE) {
        sandbox_send(job->sandbox, &job->channel, FRAME_START, request, body, length);
        return;
    }
    autojson struct json *announcement = json_copy(request);
    json_set_int(announcement, "body_length", (int64_t)length);
    sandbox_send(job->sandbox, &job->channel, FRAME_START, announcement, NULL, 0);
    for (size_t at = 0; at < length; at += BODY_PIECE)
        sandbox_send(job->sandbox, &job->channel, FRAME_BODY, NULL, body + at,
                     length - at < BODY_PIECE ? length - at : BODY_PIECE);
}

static void begin(struct job *job, const struct job_limits *limits,
                  const struct job_handlers *handlers, void *context)
{
    job->limits = *limits;
    job->handlers = handlers;
    job->context = context;
    job->output = 0;
    job->started = clock_now();
    if (limits->is_long_lived)
        sandbox_prolong(job->sandbox, &job->channel);
    meter_start(&job->meter, job->sandbox, &job->channel, limits->cpu_time);
    stopwatch_start(&job->stopwatch, job->sandbox);
}

struct job *job_start(struct sandbox *sandbox, const struct json *request, const void *body,
                      size_t length, const struct job_limits *limits,
                      const struct job_handlers *handlers, void *context)
{
    struct job *job = mem_alloc(sizeof *job);
    job->sandbox = sandbox;
    job->channel = (struct channel){
        .received = on_frame, .lost = on_lost, .breached = on_breached, .context = job};
    job->timer = timer_new(sandbox_pool_env(sandbox)->loop, on_timer, job);
    sandbox_open(sandbox, &job->channel);
    begin(job, limits, handlers, context);
    send_start(job, request, body, length);
    schedule_check(job);
    return job;
}

void job_hand_over(struct job *job, const struct job_limits *limits,
                   const struct job_handlers *handlers, void *context)
{
    job_pause_output(job, false);
    begin(job, limits, handlers, context);
    schedule_check(job);
}

void job_cancel(struct job *job)
{
    stop(job, JOB_CANCELLED, NULL);
}

void job_pause_output(struct job *job, bool paused)
{
    if (paused == job->is_paused)
        return;
    job->is_paused = paused;
    job->output_at_pause = job->output;
    job_hold_clock(job, paused);
    autojson struct json *message = json_new_object();
    json_set_bool(message, "paused", paused);
    job_control(job, message, NULL, 0);
    if (!paused)
        sandbox_pause(job->sandbox, false);
}

void job_control(struct job *job, const struct json *message, const void *data, size_t length)
{
    sandbox_send(job->sandbox, &job->channel, FRAME_CONTROL, message, data, length);
}

void job_answer(struct job *job, const struct json *message, const void *body, size_t length)
{
    sandbox_send(job->sandbox, &job->channel, FRAME_ANSWER, message, body, length);
}

void job_inbound(struct job *job, const struct json *message, const void *data, size_t length)
{
    sandbox_send(job->sandbox, &job->channel, FRAME_INBOUND, message, data, length);
}

void job_give_stdin(struct job *job, const void *data, size_t length)
{
    if (job->wants_stdin)
        sandbox_send(job->sandbox, &job->channel, FRAME_STDIN, NULL, data, length);
    job->wants_stdin = false;
}

void job_hold_clock(struct job *job, bool held)
{
    counted_time(job);
    job->stopwatch.holds += held ? 1 : -1;
}
