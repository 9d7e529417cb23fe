/* The secrets in a server's entry: an object that maps a placeholder name to each secret value. */
#pragma once

#include "proto/json.h"

void secrets_add(struct json *secrets, const char *name, const char *value);
/* The user and password, if `word` is a URL that has them. */
void secrets_add_url(struct json *secrets, const char *word);
/* What follows --api-key, --token= and their like, and the logins of URLs. */
void secrets_add_arguments(struct json *secrets, const struct strv *argv);
/* Appends `text` as valid UTF-8, with each secret replaced by its name. */
void secrets_redact(const struct json *secrets, struct buf *out, const char *text, size_t length);
