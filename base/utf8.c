#include "base/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <string.h>

#define REPLACEMENT 0xFFFD

static bool is_continuation(char c)
{
    return ((unsigned char)c & 0xC0) == 0x80;
}

static bool is_surrogate(uint32_t value)
{
    return value >= 0xD800 && value <= 0xDFFF;
}

size_t utf8_decode(const char *text, size_t length, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (length == 0)
        return 0;
    unsigned char lead = (unsigned char)text[0];
    size_t size = lead < 0x80 ? 1 : lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (size == 0 || size > length || lead >= 0xF8)
        return 0;

    uint32_t value = size == 1 ? lead : lead & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if (!is_continuation(text[i]))
            return 0;
        value = value << 6 | ((unsigned char)text[i] & 0x3F);
    }
    if (value < smallest[size] || value > 0x10FFFF || is_surrogate(value))
        return 0;
    *code_point = value;
    return size;
}

void utf8_encode(struct buf *out, uint32_t code_point)
{
    static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int rest = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buf_add_char(out, (char)(leads[rest] | code_point >> (6 * rest)));
    while (rest--)
        buf_add_char(out, (char)(0x80 | (code_point >> (6 * rest) & 0x3F)));
}

size_t utf8_valid_length(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length) {
        uint64_t words[4];
        if (length - at >= sizeof words && (unsigned char)text[at] < 0x80) {
            memcpy(words, text + at, sizeof words);
            if (!((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080)) {
                at += sizeof words;
                continue;
            }
        }
        uint32_t ignored;
        size_t size = utf8_decode(text + at, length - at, &ignored);
        if (size == 0)
            break;
        at += size;
    }
    return at;
}

void utf8_add_repaired(struct buf *out, const char *text, size_t length)
{
    for (;;) {
        size_t valid = utf8_valid_length(text, length);
        buf_add(out, text, valid);
        if (valid == length)
            return;
        utf8_encode(out, REPLACEMENT);
        text += valid + 1;
        length -= valid + 1;
    }
}

size_t utf8_floor(const char *text, size_t length, size_t offset)
{
    if (offset >= length)
        return length;
    for (int steps = 0; steps < 3 && offset > 0 && is_continuation(text[offset]); steps++)
        offset--;
    return offset;
}

size_t utf8_ceiling(const char *text, size_t length, size_t offset)
{
    for (int steps = 0; steps < 3 && offset < length && is_continuation(text[offset]); steps++)
        offset++;
    return offset < length ? offset : length;
}

size_t utf8_without_cut_character(const char *text, size_t length)
{
    size_t last = length ? utf8_floor(text, length, length - 1) : 0;
    unsigned char lead = length ? (unsigned char)text[last] : 0;
    size_t needed = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 0;
    return length - last < needed ? last : length;
}

size_t utf8_blank_length(const char *text)
{
    uint32_t c = 0;
    size_t size = utf8_decode(text, strnlen(text, 4), &c);
    bool blank = c == 0xA0 || (c >= 0x2000 && c <= 0x200B) || c == 0x202F || c == 0x2060 ||
                 c == 0x3000 || c == 0xFEFF;
    return blank ? size : 0;
}

char *utf8_trim(char *text)
{
    size_t start = 0;
    size_t end = 0;
    for (size_t at = 0; text[at];) {
        size_t blank = isspace((unsigned char)text[at]) ? 1 : utf8_blank_length(text + at);
        at += blank ? blank : 1;
        if (!blank)
            end = at;
        else if (!end)
            start = at;
    }
    size_t length = end ? end - start : 0;
    memmove(text, text + start, length);
    text[length] = '\0';
    return text;
}

const char *utf8_accent_hint(const char *text)
{
    for (uint32_t c; *text; text++)
        if (utf8_decode(text, strnlen(text, 4), &c) && c >= 0x300 && c <= 0x36F)
            return " (an accent here is a character of its own, as macOS writes them, so a name "
                   "that looks the same may differ; type it again)";
    return "";
}

int utf8_add_converted(struct buf *out, const char *data, size_t length, const char *encoding)
{
    /* To iconv, no name means the locale's encoding, and a slash starts options such as IGNORE. */
    if (!*encoding || strchr(encoding, '/'))
        return -EINVAL;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return -EINVAL;
    size_t start = out->length;
    char *rest = (char *)data;
    int result = 0;
    for (bool flushed = false; !flushed && result == 0;) {
        char piece[4096];
        char *end = piece;
        size_t room = sizeof piece;
        flushed = length == 0; /* some encodings hold a letter back, in case an accent follows */
        if (iconv(converter, flushed ? NULL : &rest, &length, &end, &room) == (size_t)-1 &&
            errno != E2BIG)
            result = -EILSEQ;
        buf_add(out, piece, sizeof piece - room);
    }
    iconv_close(converter);
    size_t added = out->length - start;
    if (utf8_valid_length(buf_text(out) + start, added) != added)
        result = -EILSEQ; /* glibc lets values past U+10FFFF through */
    if (result < 0)
        buf_truncate(out, start);
    return result;
}

const char *utf8_byte_order_mark(const char *data, size_t length, size_t *mark_length)
{
    static const struct {
        const char *bytes;
        size_t length;
        const char *encoding;
    } marks[] = {
        {"\xFF\xFE\0\0", 4, "UTF-32LE"}, {"\0\0\xFE\xFF", 4, "UTF-32BE"},
        {"\xFF\xFE", 2, "UTF-16LE"},     {"\xFE\xFF", 2, "UTF-16BE"},
        {"\xEF\xBB\xBF", 3, "UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (length >= marks[i].length && memcmp(data, marks[i].bytes, marks[i].length) == 0) {
            *mark_length = marks[i].length;
            return marks[i].encoding;
        }
    }
    *mark_length = 0;
    return NULL;
}

void utf8_add_document(struct buf *out, const char *data, size_t length)
{
    size_t mark;
    const char *encoding = utf8_byte_order_mark(data, length, &mark);
    if (encoding && strcmp(encoding, "UTF-8") == 0)
        buf_add(out, data + mark, length - mark);
    else if (!encoding || utf8_add_converted(out, data + mark, length - mark, encoding) < 0)
        buf_add(out, data, length);
}
