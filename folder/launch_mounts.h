/* A view plan as mounts that an engine makes when it starts the sandbox, for a sandbox that the
 * helper cannot enter: under gVisor, or an engine that runs as another user.
 *
 * They are an object whose keys are paths in the sandbox. Each value has the host's "source",
 * "writable", and the path and the "identity" of the host's file that the mount "covers". */
#pragma once

#include "folder/view.h"
#include "proto/json.h"

/* `folder` is the host's path of the workspace. Returns NULL on failure. */
struct json *launch_mounts_new(const struct view_plan *plan, const char *folder, struct error *err);
/* The target of a mount that no longer covers its path, since the host has replaced the file. */
const char *launch_mounts_find_lost(const struct json *mounts);
/* Whether a mount makes that path in the sandbox read-only, or if `hidden`, hides it. */
bool launch_mounts_cover(const struct json *mounts, const char *path, bool hidden);
/* One of these paths that they do not cover, or NULL. */
const char *launch_mounts_find_uncovered(const struct json *mounts, const struct strv *paths,
                                         bool hidden);
