/* The steps of an undo that move a cache back (see caches.h). That is one rename, which takes along
 * all that the cache holds now. So nothing in a moved cache is deleted, and if it cannot go back,
 * nothing in it is touched. */
#pragma once

#include "history/undo_plan.h"

/* Finds where each cache is now, and sets the steps' `source` and `carrier`. It changes no file. */
void undo_caches_locate(const struct undo_plan *plan, int root);
/* Gives up the steps whose paths are taken by a cache that cannot go back. Returns whether there is
 * such a cache. */
bool undo_caches_hold_back(const struct undo_plan *plan);
