/* What audit.redact and audit.redact_secrets take out of text before it is stored. */
#pragma once

#include "base/credentials.h"
#include "base/pattern.h"
#include "proto/json.h"

struct redaction;

struct redaction *redaction_new(const struct json *patterns, bool credentials, struct error *err);
void redaction_free(struct redaction *redaction);
bool redaction_is_on(const struct redaction *redaction);
/* Appends at most `most` bytes of `text`, redacted, as valid UTF-8. Returns whether what it
 * appended differs from the whole. */
bool redaction_add(const struct redaction *redaction, struct buf *out, const char *text,
                   size_t length, size_t most);
/* The same, for one of many texts that share a time limit. */
bool redaction_add_within(const struct redaction *redaction, struct buf *out, const char *text,
                          size_t length, size_t most, struct pattern_budget *budget);
/* A copy of a member's name, without credentials. The patterns of audit.redact do not apply. */
char *redaction_of_name(const struct redaction *redaction, const char *name);
