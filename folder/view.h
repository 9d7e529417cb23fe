/* Changes what a running sandbox sees of its folder, by mounting in its mount namespace.
 *
 * Mounts made at the start would not do: the kernel drops one when the host renames a file over it,
 * and the host makes new files. Nothing here touches the host's own mounts or files. */
#pragma once

#include "pool/guest.h"

#define VIEW_OWN        GUEST_PRIVATE "/.mounts"
#define VIEW_REPOSITORY VIEW_OWN "/git" /* where a linked worktree's repository is shown */

/* What the sandbox should see. Paths are the sandbox's; those that are gone are skipped. */
struct view_plan {
    const char *repository; /* on the host; or NULL */
    bool writable;          /* the workspace, and so the repository */
    struct strv read_only;
    struct strv hidden;
    struct strv replaced; /* pairs: a file, and the text that it reads as */
};

struct view {
    int process;     /* the /proc folder of the sandbox's init, or -1 */
    int pidfd;       /* of the same */
    bool maps_owner; /* the sandbox sees the folder through an idmapped mount */
};

/* Finds the sandbox that `request` describes. It must have `folder` as its workspace. */
int view_open(struct view *view, const struct json *request, int folder, struct error *err);
/* Has the engine kill the sandbox. */
void view_kill(const char *engine, const char *sandbox);
void view_close(struct view *view);
/* Adds the mounts that are missing. The parents of each can no longer be renamed from inside. */
int view_apply(const struct view *view, const struct view_plan *plan, struct error *err);
bool view_plan_is_empty(const struct view_plan *plan);
void view_plan_free(struct view_plan *plan);
