/* Compares an undo's plan with the folder as it is now, and sets each step's state. It changes no
 * file. */
#pragma once

#include "history/store.h"
#include "history/undo_plan.h"

/* With `force`, no step is a conflict. */
void undo_check(const struct undo_plan *plan, int root, struct store *store, bool force);
