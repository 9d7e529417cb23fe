/* What a mistyped word was meant to be. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Says that `typed` is an unknown `kind` of word, and offers the nearest of `known` if one is near.
 * Returns -EINVAL. */
int suggest_instead(const char *kind, const char *typed, const struct strv *known,
                    struct error *err);
