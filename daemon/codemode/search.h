/* Ranked search over the tools of all of a session's servers, named in `servers` or not.
 *
 * Servers that the tool index lacks are started to list their tools. One that fails or is slow is
 * left out and named in a notice, and is not waited for again. */
#pragma once

#include "daemon/codemode/task.h"

/* Takes "query" and "limit", and answers with a "name", "alias" and "tool" for each hit. */
task_operation search_tools;
