/* The methods behind `sandboxctl cp`. A copy is a call like any other, and its bytes pass between
 * the client and the guest as they are: the daemon does not look into them. */
#pragma once

#include "daemon/mcp/request.h"
#include "proto/lines.h"

void copy_in(struct request *request, struct json *params);
void copy_out(struct request *request, struct json *params);
/* Passes on a piece that the guest asked for, and drops any other. */
void copy_take_block(struct mcp *mcp, const struct line *block);
