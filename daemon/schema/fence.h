/* Code that a model has wrapped in a Markdown fence. */
#pragma once

#include "daemon/schema/tool.h"

/* If the argument, a string, is one fenced block, replaces it with the block's text. It fails for
 * several blocks, and for a block that is marked as another tool's language. */
int fence_remove(struct json *arguments, const struct argument *argument, struct error *err);
