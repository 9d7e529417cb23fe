/* Which tools a session's list marks as destructive. Some clients refuse those, so a tool is marked
 * only if it can reach something that outlasts the session. */
#pragma once

#include "daemon/mcp/request.h"

/* Sets the hints in the result of tools/list, and passes that to `answer`, now or later. */
void annotations_settle(struct request *request, struct json *result,
                        void (*answer)(struct request *request, struct json *result));
