/* A one-shot timer on the event loop, which may be started again at any time. */
#pragma once

#include <stdbool.h>

struct event_base;
struct timer;

struct timer *timer_new(struct event_base *loop, void (*fire)(void *context), void *context);
/* Replaces any earlier start. Zero seconds fires on a later turn of the loop, never at once. */
void timer_start(struct timer *timer, double seconds);
void timer_stop(struct timer *timer);
bool timer_running(const struct timer *timer);
/* May be called from the timer's own callback. */
void timer_free(struct timer *timer);

/* How long to wait after this many failures in a row: doubling, up to half a minute. */
double timer_backoff(unsigned failures);
