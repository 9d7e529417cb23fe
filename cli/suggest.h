/* "Did you mean" errors for mistyped words. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* These say that `typed` is an unknown `kind` of word, and return -EINVAL. */
int suggest_one(const char *kind, const char *typed, const char *meant, struct error *err);
/* Offers the nearest of `known` if one is near, or else all of them if they are few. */
int suggest_instead(const char *kind, const char *typed, const struct strv *known,
                    struct error *err);
