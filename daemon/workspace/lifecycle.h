/* Gets a workspace its sandbox. It leases one when a call needs it, parks the workspace (saves the
 * files and gives up the sandbox) when it is idle or another needs the room, restores the files
 * into the next sandbox, and replaces one that is lost. */
#pragma once

#include "daemon/workspace/workspace.h"

/* Called from the loop, never from inside a lifecycle_*() function. */
struct lifecycle_handlers {
    /* Try lifecycle_use() again. With `failure`, no sandbox could be started. */
    void (*changed)(struct workspace *workspace, const char *failure);
    void (*progress)(struct workspace *workspace, const char *message);
};

/* The workspace must have its storage. Any workspace in `all` may be parked to make room. */
struct lifecycle *lifecycle_new(struct workspace *workspace, struct pool *pool,
                                const struct workspace_list *all,
                                const struct lifecycle_handlers *handlers);
/* No call may be running. */
void lifecycle_free(struct lifecycle *lifecycle);
/* Changes the workspace's profile. The present sandbox stays, and the next has the new spec; but a
 * kept workspace's is replaced before its next call, if the spec differs. */
void lifecycle_set_profile(struct lifecycle *lifecycle, struct profile *profile);
void lifecycle_start_warming(struct lifecycle *lifecycle);
/* Leases a sandbox before the first call, if there is room. A storage on disk has no warm ones. */
void lifecycle_start_early(struct lifecycle *lifecycle);

/* Gives the sandbox if it is ready. Otherwise *sandbox is NULL, and `changed` will follow. */
int lifecycle_use(struct lifecycle *lifecycle, struct sandbox **sandbox, struct error *err);
/* Gives up a sandbox in which nothing runs. The next one is started from `spec`, which this takes
 * over. With a `reason`, the members are told of the loss. */
void lifecycle_replace(struct lifecycle *lifecycle, struct spec *spec, const char *reason);
/* Tells the members that the sandbox was lost. */
void lifecycle_report_loss(struct lifecycle *lifecycle, const char *reason);
/* Ends the sandbox, in which nothing may run, and tells the members. */
void lifecycle_stop(struct lifecycle *lifecycle, const char *reason);
/* Nothing runs or waits: the idle time starts now. */
void lifecycle_rest(struct lifecycle *lifecycle);
/* Parks the workspace for the last time, then calls `done` from the loop. */
void lifecycle_park(struct lifecycle *lifecycle, void (*done)(void *context), void *context);

/* For a stop of the daemon that may still be cancelled. A frozen workspace keeps its sandbox, and
 * starts no call. Returns false if it was frozen already. */
bool lifecycle_freeze(struct lifecycle *lifecycle);
/* Saves the files of a frozen workspace in which nothing runs. Repeat it until it returns true. */
bool lifecycle_save(struct lifecycle *lifecycle);
/* What could not be saved, or NULL. *unsaved is set if nothing was, and the files still exist. */
const char *lifecycle_save_problem(const struct lifecycle *lifecycle, bool *unsaved);
void lifecycle_thaw(struct lifecycle *lifecycle);
