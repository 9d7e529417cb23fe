/* Regular expressions as people write them today, run by libc's POSIX engine.
 *
 * On top of POSIX's extended syntax: \d \D \s \S \w \W \b \B \n \r \t, (?:...), and a leading (?i).
 * Back-references and look-around are refused, and a lazy quantifier is greedy. A dot matches a
 * newline, and ^ and $ are the ends of the whole text. Matching is by bytes. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"

struct pattern;

struct pattern *pattern_new(const char *source, struct error *err);
void pattern_free(struct pattern *pattern);
/* Whether it matches anywhere, in time linear in the text. A NUL counts as a space. */
bool pattern_found(const struct pattern *pattern, const char *text, size_t length);
/* Replaces each match in `text`, and returns how many there were. If that takes more than a
 * tenth of a second, all the rest is replaced as one. */
size_t pattern_replace(const struct pattern *pattern, struct buf *text, const char *replacement);
