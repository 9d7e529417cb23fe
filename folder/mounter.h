/* The mounting behind view_apply(). */
#pragma once

#include "folder/view_plan.h"

/* Leaves the process in the sandbox's namespaces, with descriptors open: exit afterwards. */
int mounter_run(const struct view *view, const struct view_plan *plan, struct error *err);
