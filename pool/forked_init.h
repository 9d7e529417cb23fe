/* The init of a sandbox that a zygote forks: asking for it, putting it in its cgroups, and watching
 * it. It is to a launcher what base/child.h is for any other sandbox.
 *
 * The zygote is sent a byte with three descriptors: the guest's stream, its stderr, and a socket
 * for admission. On that, the new init sends a byte, which tells us its pid, and waits for one. We
 * move it ourselves, since a cgroup's file that root has opened would move any process. */
#pragma once

#include "base/child.h"

struct forked_init;

/* Uses the standard descriptors and the cgroups of `spawn`. `exited` is given -1, since the status
 * goes to the zygote. The init is freed when that returns. */
struct forked_init *forked_init_start(struct event_base *loop, int zygote,
                                      const struct spawn *spawn, child_exited *exited,
                                      void *context, struct error *err);
/* 0 until it has been admitted. */
pid_t forked_init_pid(const struct forked_init *init);
void forked_init_kill(struct forked_init *init);
