/* Calls from sandboxed code to an upstream server's tools. Each goes down the road of call.h, as a
 * child of its run and under the name "server/tool"; so does one that is refused. */
#pragma once

#include "daemon/codemode/task.h"

/* Takes "server", "tool" and "arguments" (as JSON text), and answers with the MCP result. */
task_operation upstream_call;
