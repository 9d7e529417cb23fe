/* What the user's own config would give a session, whether or not a daemon is running.
 * daemon/config/explain.c answers, in a sandboxd that is run for the purpose. */
#pragma once

#include "proto/json.h"

/* Either may be NULL. */
struct json *inspect_query(const char *profile, const char *workspace);
int inspect_ask(const struct json *query, struct json **answer, struct error *err);
