/* The methods behind `sandboxctl shell` and `sandboxctl forward`. Each is one call, which lasts
 * until the user ends it. Its bytes pass between the client and the guest as they are. */
#pragma once

#include "daemon/mcp/request.h"
#include "proto/lines.h"

void attach_shell(struct request *request, struct json *params);
void attach_forward(struct request *request, struct json *params);
/* Returns false if the connection has no such call. */
bool attach_take_block(struct mcp *mcp, const struct line *block);
void attach_resize(struct mcp *mcp, const struct json *size);
