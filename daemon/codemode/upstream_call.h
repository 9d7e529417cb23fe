/* Calls from sandboxed code to an upstream server's tools. Each one, even if refused, goes through
 * session/dispatch.h as a child of its run, under the name "server/tool". */
#pragma once

#include "daemon/codemode/task.h"

/* Takes "server", "tool" and "arguments" (as JSON text), and answers with the MCP result. */
task_operation upstream_call;
