/* Overwrites secrets in a stream with asterisks, which keeps its length.
 *
 * A secret is found in either case, in base64 and hexadecimal, in UTF-16, and with any of its
 * characters escaped as in a URL, JSON or HTML. The end of an unfinished line is held back,
 * whatever it has: if that depended on a secret, whoever can feed the stream could guess the secret
 * a byte at a time. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

#define MASK_SECRET_MIN 4 /* bytes; anything shorter would be found everywhere */

struct mask;

struct mask *mask_new(const struct strv *secrets);
/* NULL is allowed. */
void mask_free(struct mask *mask);

/* Appends to `out` as much of the stream as is settled. */
void mask_add(struct mask *mask, struct buf *out, const char *data, size_t length);
/* The stream has ended. Appends the rest; another stream may follow. */
void mask_end(struct mask *mask, struct buf *out);
