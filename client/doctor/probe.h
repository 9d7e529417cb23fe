/* Runs the doctor's code in a session of its own, and records the outcome. */
#pragma once

#include "client/connection.h"

/* `limits`, in JSON, take the place of the profile's. */
int probe_open(struct connection *connection, const char *profile, const char *limits,
               struct error *err);
/* `context` may be NULL. `fields` are the result's, and the caller's to free. */
int probe_run(struct connection *connection, const char *code, const char *context,
              struct json **fields, struct error *err);
/* The reason to show for a probe that failed. */
const char *probe_failure_reason(const struct json *fields);
/* Appends to the array `checks`. `status` is ok, warning or failed, and `fix` may be NULL. */
void probe_report(struct json *checks, const char *name, const char *status, const char *detail,
                  const char *fix);
