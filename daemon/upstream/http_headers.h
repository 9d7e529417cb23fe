/* The HTTP headers in which the stateless revision repeats parts of a request. */
#pragma once

#include "proto/json.h"

/* Appends Mcp-Method, Mcp-Name, and an Mcp-Param header for each argument that `schema` marks with
 * "x-mcp-header". */
void http_headers_add_headers(struct strv *headers, const struct json *message,
                              const struct json *schema);
/* Whether the schema's marks are valid. A tool whose marks are not must be left out. */
bool http_headers_is_valid(const struct json *schema);
