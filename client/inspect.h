/* What the user's own config would give a session, whether or not a daemon is running. The answer
 * comes from a sandboxd process that is run only for this query. */
#pragma once

#include "proto/json.h"

/* Either may be NULL. */
struct json *inspect_query(const char *profile, const char *workspace);
int inspect_ask(const struct json *query, struct json **answer, struct error *err);
