/* What audit.redact takes out of text before it is stored. */
#pragma once

#include "proto/json.h"

#define REDACTED "[redacted]"

struct redaction;

struct redaction *redaction_new(const struct json *patterns, struct error *err);
void redaction_free(struct redaction *redaction);
bool redaction_is_on(const struct redaction *redaction);
/* Appends at most `most` bytes of `text`, redacted, as valid UTF-8. Returns whether what it
 * appended differs from the whole. */
bool redaction_add(const struct redaction *redaction, struct buf *out, const char *text,
                   size_t length, size_t most);
