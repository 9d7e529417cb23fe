/* Holds a workspace on disk to limits.workspace, limits.tmp and min_free.
 *
 * Measuring a tree takes time, so most runs cause none. The disk's free space is read ten times a
 * second and after each run, and the workspace is measured when all that the disk has lost could
 * have taken it past a limit, and every few seconds of work besides. Only growth is a breach, so a
 * workspace that is over a limit can still be read and tidied. */
#pragma once

#include "daemon/workspace/run_hook.h"

extern const struct run_hook disk_quota_hook;
