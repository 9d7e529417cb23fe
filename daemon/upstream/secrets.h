/* What a server's entry holds that must not be shown: an object of values, each under the name that
 * is shown in its place. */
#pragma once

#include "proto/json.h"

void secrets_add(struct json *secrets, const char *name, const char *value);
/* The user and password, if `word` is a URL that has them. */
void secrets_add_url(struct json *secrets, const char *word);
/* What follows --api-key, --token= and their like, and the logins of URLs. */
void secrets_add_arguments(struct json *secrets, const struct strv *argv);
/* Appends `text`, repaired, with names in the place of the values. */
void secrets_redact(const struct json *secrets, struct buf *out, const char *text, size_t length);
