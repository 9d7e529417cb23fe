/* What a copy's worker has to check for itself, since the daemon does not see the files. */
#pragma once

#include "daemon/call/call.h"

/* Adds "files_only", "size_limit" and "min_free" to the worker's request, where they apply. */
void copy_limits_add(struct json *request, const struct call *call);
