/* Stands in for base/child.h, at link time. */
#pragma once

#include "base/child.h"

struct children {
    struct child *(*start)(const struct spawn *spawn, child_exited *exited, void *context,
                           struct error *err);
    void (*abandon)(struct child *child);
};

/* While it is set, no process is started or signalled. */
extern const struct children *children;
