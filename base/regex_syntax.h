/* Translates the patterns that users write (see pattern.h) into PCRE2's syntax.
 *
 * A repeat without an upper bound never becomes PCRE2's + or {n,} of one character, since the DFA
 * matcher counts those, and so cannot merge their states. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Appends the translation, with a callout in each unbounded repeat if `callouts` is set.
 * Returns NULL, or what is wrong with `source`. */
const char *regex_syntax_translate(const char *source, bool ignore_case, bool callouts,
                                   struct buf *out);
