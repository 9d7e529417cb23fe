/* The folder's helper on a script, which protect.c describes. */
#pragma once

#include "folder/view_plan.h"
#include "tests/fuzz/tree.h"

/* Called before code runs, with the latest plan. */
typedef void protect_check(const struct view_plan *plan);

/* `folder` is in the tree, or all of it. */
void protect_play(const char *folder, protect_check *check, const char *script, size_t size);
