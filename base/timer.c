#include "base/timer.h"

#include <event2/event.h>

#include "base/mem.h"

struct timer {
    struct event *event;
    void (*fire)(void *context);
    void *context;
};

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    struct timer *timer = context;
    timer->fire(timer->context);
}

struct timer *timer_new(struct event_base *loop, void (*fire)(void *context), void *context)
{
    struct timer *timer = mem_alloc(sizeof *timer);
    *timer = (struct timer){evtimer_new(loop, on_timeout, timer), fire, context};
    if (!timer->event)
        abort();
    return timer;
}

void timer_start(struct timer *timer, double seconds)
{
    seconds = seconds < 0 ? 0 : seconds > 1e9 ? 1e9 : seconds;
    struct timeval delay = {.tv_sec = (time_t)seconds};
    delay.tv_usec = (suseconds_t)((seconds - (double)delay.tv_sec) * 1e6);
    evtimer_add(timer->event, &delay);
}

void timer_stop(struct timer *timer)
{
    evtimer_del(timer->event);
}

bool timer_running(const struct timer *timer)
{
    return evtimer_pending(timer->event, NULL);
}

void timer_free(struct timer *timer)
{
    if (timer)
        event_free(timer->event);
    free(timer);
}

double timer_backoff(unsigned failures)
{
    return failures >= 9 ? 30 : 0.1 * (1U << failures);
}
