/* Changes what a running sandbox sees of its folder, by mounting in its mount namespace.
 *
 * Mounts made at the start would not do: the kernel drops one when the host renames a file over it,
 * and the host makes new files. Nothing here touches the host's own mounts or files. */
#pragma once

#include "folder/view_plan.h"

/* Finds the sandbox that `request` describes. It must have `folder` as its workspace. */
int view_open(struct view *view, const struct json *request, int folder, const char *inside,
              struct error *err);
/* Has the engine kill the sandbox. */
void view_kill(const char *engine, const char *sandbox);
void view_close(struct view *view);
/* Adds the mounts that are missing. The parents of each can no longer be renamed from inside. */
int view_apply(const struct view *view, const struct view_plan *plan, struct error *err);
bool view_plan_is_empty(const struct view_plan *plan);
void view_plan_free(struct view_plan *plan);
