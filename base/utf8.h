/* UTF-8, strictly: overlong forms, surrogates and values past U+10FFFF are not characters. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

/* The length of the character that `text` starts with, or 0 if it starts with none. */
size_t utf8_decode(const char *text, size_t length, uint32_t *code_point);
void utf8_encode(struct buf *out, uint32_t code_point);
/* How many bytes at the start of `text` are valid. */
size_t utf8_valid_length(const char *text, size_t length);
/* Appends `text` with each bad byte replaced by U+FFFD. */
void utf8_add_repaired(struct buf *out, const char *text, size_t length);
/* The nearest offset at or before, and at or after, `offset` that is not inside a character. */
size_t utf8_floor(const char *text, size_t length, size_t offset);
size_t utf8_ceiling(const char *text, size_t length, size_t offset);
/* The length of `text` without the first bytes of a character that it may end in. */
size_t utf8_without_cut_character(const char *text, size_t length);
/* The length of the blank outside ASCII that `text` starts with, or 0: the no-break and zero-width
 * spaces that come along with text from a page. */
size_t utf8_blank_length(const char *text);
/* Drops those blanks, and ASCII's, from both ends of `text`, in place. Returns `text`. */
char *utf8_trim(char *text);
/* A hint to end a message about a name that was not found, if `text` has combining accents; or
 * "". */
const char *utf8_accent_hint(const char *text);
/* Appends `data`, converted by iconv. It appends nothing, and returns -EINVAL, for an unknown
 * `encoding`, and -EILSEQ for bytes that are not valid in it. */
int utf8_add_converted(struct buf *out, const char *data, size_t length, const char *encoding);
/* The encoding that a byte order mark at the start of `data` declares, or NULL. */
const char *utf8_byte_order_mark(const char *data, size_t length, size_t *mark_length);
/* Appends a text file's contents without their byte order mark, converted from the encoding that it
 * declares. Bytes that have no mark, or do not fit it, are appended as they are, so the caller
 * still checks for UTF-8. */
void utf8_add_document(struct buf *out, const char *data, size_t length);
