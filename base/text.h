/* Helpers for text that people read or type. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Either side may be NULL. */
bool text_equal(const char *a, const char *b);
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);

/* Whether `word` is one of `words`, which has a space before and after each. */
bool text_is_among(const char *word, const char *words);

/* Finds the likeliest spelling of `typed` among the candidates offered to it. */
struct text_nearest {
    const char *typed;
    const char *best;
    size_t distance;
};
void text_nearest_offer(struct text_nearest *nearest, const char *candidate);

/* Appends `text` so that a terminal or a log displays it without interpreting it: controls,
 * direction overrides and bad bytes are written as escapes. Newlines and tabs pass only if
 * `multiline`. */
void text_add_inert(struct buf *out, const char *text, size_t length, bool multiline);

/* A copy as a C string, with a space for each NUL. */
char *text_without_nuls(const char *text, size_t length);

/* Appends `bytes` random bytes (at most 256) in hexadecimal. */
void text_add_random(struct buf *out, size_t bytes);
/* A stable, short name for `text`: sixteen hexadecimal digits. Not for secrets. */
char *text_digest(const char *text);
