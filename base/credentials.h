/* Finds tokens, private keys and passwords by their well-known shapes, in one pass. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

#define REDACTED "[redacted]"

/* Appends `text` with REDACTED for each credential, and returns how many there were. Where text is
 * missing, what could be part of a credential is redacted too: beside the line that stands for
 * output that was left out, and at the end if `is_cut`. */
size_t credentials_redact(struct buf *out, const char *text, size_t length, bool is_cut);
/* The same for a whole C string. The caller frees the copy. */
char *credentials_redacted(const char *text);
