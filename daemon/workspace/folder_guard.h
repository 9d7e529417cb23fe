/* The daemon's side of the helper process that protects a mounted folder (see folder/helper.h).
 * After each run, it sets aside what the code made at protected paths, and adds notices about that
 * and about refused writes. For a workspace with no such folder, nothing starts and nothing waits.
 */
#pragma once

#include "daemon/workspace/run_hook.h"

extern const struct run_hook folder_guard_hook;
