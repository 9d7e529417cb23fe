/* Keeps an agent's undo from changing what its code could not: the paths that `protect` and `hide`
 * cover now. One that the undo brings into being is set aside afterwards, like any that code makes.
 */
#pragma once

#include "history/undo_plan.h"

/* Makes a conflict of each such step that is pending. `request` is described in undo.h. */
void undo_protect(const struct undo_plan *plan, int root, const struct json *request);
