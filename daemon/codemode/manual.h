/* The manual of the helpers that sandboxed code has, which is also our one MCP resource. */
#pragma once

#include "proto/json.h"

/* Generated from helpers.md by tools/embed.c. */
extern const char manual_text[];

/* The array for resources/list. */
struct json *manual_resources(void);
/* The array for resources/read, or NULL for a URI that is not the manual's. */
struct json *manual_contents(const char *uri);
