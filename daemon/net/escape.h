/* Reads one escaped character, as URLs, JSON, string literals and HTML write it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline bool escape_may_start(int c)
{
    return c == '%' || c == '\\' || c == '&';
}

/* The value of a hexadecimal digit, or -1. */
int escape_hex_digit(int c);
/* Returns the length of the escape at `text` and sets *c, or returns 0 if there is none. An escape
 * may itself be escaped, as in %252F; such a one is read only as far as `wanted`. */
size_t escape_read(const char *text, size_t length, int wanted, int *c);
