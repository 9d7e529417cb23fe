/* The method behind `sandboxctl undo`. */
#pragma once

#include "daemon/mcp/request.h"

void undo_serve(struct request *request, struct json *params);
