/* A child process watched from the event loop.
 *
 * A child is always reaped, also after its owner has let go of it, and the loop keeps running
 * until it has been. */
#pragma once

#include "base/spawn.h"

struct event_base;
struct child;

/* `status` is the exit code, or 128 plus the signal. The child is freed when this returns. */
typedef void child_exited(void *context, int status);

struct child *child_start(struct event_base *loop, const struct spawn *spawn, child_exited *exited,
                          void *context, struct error *err);
pid_t child_pid(const struct child *child);
/* Signals the child's whole process group. */
void child_signal(struct child *child, int number);
/* Kills the child and gives it up: the callback will not be made. NULL is allowed. */
void child_abandon(struct child *child);
