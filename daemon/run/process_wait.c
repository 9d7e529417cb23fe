#include "daemon/run/process_wait.h"

#include <string.h>

#include "base/clock.h"
#include "base/timer.h"
#include "base/units.h"

struct process_wait {
    struct process_watcher watcher;
    struct process *process;
    struct call *call;
    struct process_wait_options options;
    struct terminal recent[2]; /* the end of each stream, in which the text may have begun */
    struct timer *timer;
};

static void release(struct process_wait *wait)
{
    process_unwatch(wait->process, &wait->watcher);
    wait->call->result.duration = clock_now() - wait->call->submitted;
    call_finish(wait->call);
    timer_free(wait->timer);
    buf_free(&wait->recent[0].text);
    buf_free(&wait->recent[1].text);
    free(wait);
}

static void answer(struct process_watcher *watcher)
{
    struct process_wait *wait = CONTAINER_OF(watcher, struct process_wait, watcher);
    process_read(wait->process, &wait->call->result);
    release(wait);
}

static void on_output(struct process_watcher *watcher, bool is_stderr, const char *data,
                      size_t length)
{
    struct process_wait *wait = CONTAINER_OF(watcher, struct process_wait, watcher);
    const char *until = wait->options.until;
    struct terminal *recent = &wait->recent[is_stderr];
    if (!until)
        return;
    bool is_young = recent->text.length < strlen(until);
    terminal_write(recent, data, length);
    /* The text may have begun before this call did. */
    bool may_straddle = !wait->options.only_new && is_young;
    if (memmem(buf_text(&recent->text), recent->text.length, until, strlen(until)) ||
        (may_straddle && process_has_unread(wait->process, until)))
        answer(watcher);
    else if (recent->text.length > strlen(until))
        terminal_consume(recent, recent->text.length - strlen(until));
}

static void on_time(void *context)
{
    struct process_wait *wait = context;
    struct strv *notices = &wait->call->result.notices;
    struct units_text waited = units_duration(wait->options.seconds);
    if (wait->options.until)
        strv_printf(notices,
                    "The text of 'until' did not come within %s. Output that an earlier result "
                    "showed does not count.",
                    waited.text);
    if (wait->options.port)
        strv_printf(notices, "Nothing listened on port %d within %s.", wait->options.port,
                    waited.text);
    answer(&wait->watcher);
}

/* The output stays unread, for the next call. */
static void stop(struct call *call)
{
    release(call->work);
}

void process_wait_start(struct call *call, struct process *process,
                        const struct process_wait_options *options)
{
    static const struct call_ops ops = {.stop = stop};
    struct process_wait *wait = mem_alloc(sizeof *wait);
    *wait = (struct process_wait){
        .watcher = {.port = options->port, .output = on_output, .done = answer},
        .process = process,
        .call = call,
        .options = *options,
        .recent[0].is_tty = process->has_tty,
        .timer = timer_new(process->workspace->env->loop, on_time, wait),
    };
    call_begin(call, CALL_RUNNING, &ops, wait);
    process_watch(process, &wait->watcher);
    timer_start(wait->timer, options->seconds);
    if (!process->call ||
        (options->until && !options->only_new && process_has_unread(process, options->until)))
        answer(&wait->watcher);
}
