/* Base64 in the standard alphabet, with padding (RFC 4648, section 4). */
#pragma once

#include "base/buf.h"

void base64_encode(struct buf *out, const void *data, size_t length);
/* Returns 0, or -EINVAL with `out` as it was. */
int base64_decode(struct buf *out, const char *text, size_t length);
