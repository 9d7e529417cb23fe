/* The replies of operations as an agent reads them. */
#pragma once

#include "daemon/call.h"

/* Each fills in the call's result, within its limits.output. */
void wording_of_write(struct call *call, const struct json *reply);
void wording_of_read(struct call *call, const struct json *reply);
void wording_of_search(struct call *call, const struct json *reply);
void wording_of_delete(struct call *call, const struct json *reply);
