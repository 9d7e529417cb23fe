/* Regular expressions as people write them today, run by PCRE2's DFA matcher within a time limit.
 *
 * On top of POSIX's extended syntax: \d \D \s \S \w \W \b \B \n \r \t, (?:...), and a leading (?i).
 * Back-references and look-around are refused, and a lazy quantifier is greedy. A dot matches a
 * newline, and ^ and $ are the ends of the whole text. Matching is by bytes, and a NUL counts as a
 * space. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"

struct pattern;

/* The processor time that a series of searches may take together. Set only `seconds`. */
struct pattern_budget {
    double seconds;
    bool exceeded; /* a search gave up, and so will all later ones */
    unsigned steps;
    double next_reading; /* when to read the processor's clock again */
    double deadline;     /* on that clock */
};

/* Enough for ordinary patterns on `length` bytes of ordinary text. */
struct pattern_budget pattern_budget_for(size_t length);

struct pattern *pattern_new(const char *source, struct error *err);
void pattern_free(struct pattern *pattern);
/* Whether it matches anywhere. Also true if the search gave up: see `budget->exceeded`. */
bool pattern_found(const struct pattern *pattern, const char *text, size_t length,
                   struct pattern_budget *budget);
/* Replaces each leftmost, longest match in `text`, and returns how many there were. If the search
 * gives up, all the rest is replaced as one. */
size_t pattern_replace(const struct pattern *pattern, struct buf *text, const char *replacement,
                       struct pattern_budget *budget);
