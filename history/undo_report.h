/* The text that tells a person or an agent what an undo did. */
#pragma once

#include "history/undo_plan.h"

size_t undo_report_count(const struct undo_plan *plan, enum step_state state);
/* Appends a line for each step in this state, or as many as fit in about `room` bytes. */
void undo_report_list(const struct undo_plan *plan, enum step_state state, size_t room,
                      struct buf *out);
/* The same for the caches that the runs deleted. */
void undo_report_lost_caches(const struct undo_plan *plan, size_t room, struct buf *out);
