/* Rewrites arguments that have one sensible meaning into the form that the tool's schema lists.
 * This comes before policy and the audit, so both see the call as it will run. */
#pragma once

#include "daemon/schema/tool.h"

/* Renames other tools' arguments to ours, drops the empty values that stand for absent ones, and
 * removes a Markdown fence around code. It fails where the arguments have two meanings. */
int repair_arguments(const struct tool *tool, struct json *arguments, struct error *err);
