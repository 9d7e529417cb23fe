/* The MCP methods that sandboxd serves. */
#pragma once

#include "daemon/mcp/request.h"

/* Answers or refuses the request, now or later. It may take members out of `params`. */
void methods_dispatch(struct request *request, const char *method, struct json *params);
/* The revision with which to answer a handshake that asks for this one. */
const struct revision *methods_negotiate(const char *asked);
