/* Work that a workspace does before and after each run. scheduler.c lists the hooks. */
#pragma once

#include "daemon/call/result.h"
#include "daemon/workspace/workspace.h"

/* Called from the loop: try `admits` again. With `failure`, the queued calls fail with that error.
 */
typedef void run_hook_changed(struct workspace *workspace, const char *failure);

struct run_hook {
    /* Returns the state that the other functions are given. */
    void *(*open)(struct workspace *workspace, run_hook_changed *changed);
    /* No `end` may be pending. */
    void (*free)(void *state);
    /* Whether a run may start in the sandbox now. If not, `changed` or the end of a run follows. */
    bool (*admits)(void *state, const struct sandbox *sandbox);
    /* A run starts. Every hook has admitted it. */
    void (*begin)(void *state);
    /* A run's code has ended, and the hook may add to its result. Returns whether the answer has to
     * wait, in which case `done` is called from the loop. */
    bool (*end)(void *state, struct result *result, bool sandbox_lost, void (*done)(void *context),
                void *context);
    /* Nothing runs or waits. */
    void (*rest)(void *state);
};
