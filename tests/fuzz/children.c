#include "tests/fuzz/children.h"

#include "tests/fuzz/fuzz.h"

WRAP(child_abandon);
WRAP(child_signal);
WRAP(child_start);

const struct children *children;

struct child *fake_child_start(struct event_base *loop, const struct spawn *spawn,
                               child_exited *exited, void *context, struct error *err)
{
    return children ? children->start(spawn, exited, context, err)
                    : real_child_start(loop, spawn, exited, context, err);
}

void fake_child_signal(struct child *child, int number)
{
    if (!children)
        real_child_signal(child, number);
}

void fake_child_abandon(struct child *child)
{
    if (!children)
        real_child_abandon(child);
    else if (child)
        children->abandon(child);
}
