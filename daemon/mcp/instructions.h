/* What the model is told about its session: whose files /workspace holds, what lasts, the network
 * and the limits. Some clients drop MCP's `instructions`, and some load one tool at a time, so each
 * tool's description repeats in brief what matters to that tool. */
#pragma once

#include "daemon/config/profile.h"
#include "daemon/schema/tool.h"

/* Sets "instructions" in the result of initialize or server/discover, unless none of the profile's
 * tools uses the sandbox. With `awaits_root`, the shim may yet mount the client's root. */
void instructions_set(struct json *result, const struct profile *profile, bool awaits_root);
/* The tool's entry in tools/list, for a session with this profile. */
struct json *instructions_describe_tool(const struct tool *tool, const struct profile *profile);
/* Whether all that the tool can change, upstream servers aside, ends with the session. */
bool instructions_tool_is_contained(const struct tool *tool, const struct profile *profile);
