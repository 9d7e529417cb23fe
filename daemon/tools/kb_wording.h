/* The replies of operations as an agent reads them. */
#pragma once

#include "daemon/call/call.h"

/* Fills in the result of a kb tool's call, within its limits.output. */
void kb_wording(struct call *call, const struct json *reply);
