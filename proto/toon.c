#include "proto/toon.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static bool is_plain(unsigned char c)
{
    return c >= 0x20 && c != 0x7F && !strchr(",:\"\\[]{}", c);
}

static bool looks_like_number(const char *text, size_t length)
{
    return strspn(text, "0123456789+-.eE") == length;
}

static bool needs_quotes(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!is_plain((unsigned char)text[i]))
            return true;
    /* Decoders trim white space, Unicode's too. */
    return length == 0 || !isgraph((unsigned char)text[0]) ||
           !isgraph((unsigned char)text[length - 1]) || strchr("-#", text[0]) ||
           looks_like_number(text, length) || text_equal(text, "true") ||
           text_equal(text, "false") || text_equal(text, "null");
}

static void write_quoted(struct buf *out, const char *text, size_t length)
{
    static const char special[] = "\"\\\n\r\t";
    buf_add_char(out, '"');
    for (size_t i = 0; i < length; i++) {
        const char *found = text[i] ? strchr(special, text[i]) : NULL;
        if (found)
            buf_printf(out, "\\%c", "\"\\nrt"[found - special]);
        else if ((unsigned char)text[i] < 0x20)
            buf_printf(out, "\\u%04x", (unsigned)text[i]);
        else
            buf_add_char(out, text[i]);
    }
    buf_add_char(out, '"');
}

static void write_scalar(struct buf *out, const struct json *value)
{
    const char *text = json_string(value);
    if (!text)
        json_write(out, value);
    else if (needs_quotes(text, json_length(value)))
        write_quoted(out, text, json_length(value));
    else
        buf_add_text(out, text);
}

static void write_array(struct buf *out, const struct json *array)
{
    buf_printf(out, "[%zu]:", json_length(array));
    JSON_FOREACH (item, array) {
        buf_add_char(out, item == json_first(array) ? ' ' : ',');
        write_scalar(out, item);
    }
}

void toon_write(struct buf *out, const struct json *object)
{
    JSON_FOREACH (member, object) {
        buf_add_text(out, json_key(member));
        if (json_type(member) == JSON_ARRAY) {
            write_array(out, member);
        } else {
            buf_add_text(out, ": ");
            write_scalar(out, member);
        }
        buf_add_char(out, '\n');
    }
}
