/* The lists with which a server's entry switches tools off, under the keys that MCP clients use.
 *
 * A filter is an object that maps such keys to arrays of tool names, which may have wildcards. A
 * tool must be in every list that includes, and in none that excludes. */
#pragma once

#include "proto/json.h"

struct filter_key {
    const char *name; /* "tools.x" is the member x of an object under "tools" */
    bool includes;
};

/* Ends with a NULL name. */
extern const struct filter_key filter_keys[];

/* The key whose list switches the tool off, or NULL. */
const struct filter_key *filter_judge(const struct json *filter, const char *name,
                                      const char *alias);
