#include "proto/toml.h"

#include <string.h>

#include "base/text.h"
#include "base/utf8.h"

void toml_reader_free(struct toml_reader *reader)
{
    strv_free(&reader->table);
    strv_free(&reader->path);
}

static const char *after_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static const char *after_comment(const char *at)
{
    return *at == '#' ? at + strcspn(at, "\n") : at;
}

/* Past blank lines and comments. */
static const char *after_space(const char *at)
{
    while (*at && strchr(" \t\r\n#", *at))
        at = *at == '#' ? after_comment(at) : at + 1;
    return at;
}

/* NULL if it does not end. */
static const char *after_string(const char *at)
{
    const char quote[] = {*at, '\0'};
    bool is_long = strspn(at, quote) >= 3;
    for (at += is_long ? 3 : 1; *at && (is_long || *at != '\n'); at++) {
        if (*at == '\\' && *quote == '"' && at[1])
            at++;
        else if (strspn(at, quote) >= (is_long ? 3 : 1))
            return at + (is_long ? strspn(at, quote) : 1);
    }
    return NULL;
}

/* `at` follows a backslash. Returns what follows the escape, or NULL if it is not one. */
static const char *add_escape(struct buf *out, const char *at)
{
    static const char letters[] = "btnfre\"\\";
    const char *letter = strchr(letters, *at);
    if (letter) {
        buf_add_char(out, "\b\t\n\f\r\033\"\\"[letter - letters]);
        return at + 1;
    }
    size_t length = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    if (!length || strspn(at + 1, "0123456789abcdefABCDEF") < length)
        return NULL;
    autofree char *digits = mem_copy(at + 1, length);
    unsigned long code_point = strtoul(digits, NULL, 16);
    if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point <= 0xDFFF))
        return NULL;
    utf8_encode(out, (uint32_t)code_point);
    return at + 1 + length;
}

/* The length of the line end that `at` starts with, or 0. */
static size_t newline_length(const char *at)
{
    return text_after(at, "\r\n") ? 2 : *at == '\n';
}

/* Reads a string of any of the four kinds, and moves past it. NULL for anything else. */
static struct json *take_string(const char **from)
{
    const char *at = *from;
    const char *end = *at == '"' || *at == '\'' ? after_string(at) : NULL;
    if (!end)
        return NULL;
    bool has_escapes = *at == '"';
    size_t quotes = at[1] == *at && at[2] == *at ? 3 : 1;
    autobuf struct buf text = {0};
    for (at += quotes + newline_length(at + quotes); at && at < end - quotes;) {
        if (*at != '\\' || !has_escapes)
            buf_add_char(&text, *at++);
        else if (quotes == 3 && newline_length(after_blanks(at + 1)))
            at += 1 + strspn(at + 1, " \t\r\n");
        else
            at = add_escape(&text, at + 1);
    }
    if (!at)
        return NULL;
    *from = end;
    return json_new_bytes(buf_text(&text), text.length);
}

struct json *toml_decode(const char *at)
{
    autojson struct json *value = *at == '[' ? json_new_array() : take_string(&at);
    if (json_type(value) != JSON_ARRAY)
        return value ? TAKE(value) : json_new_null();
    for (at = after_space(at + 1); *at != ']'; at = after_space(at + (*at == ','))) {
        if (!json_append(value, take_string(&at)))
            return json_new_null();
        at = after_space(at);
    }
    return TAKE(value);
}

static bool read_keys(struct toml_reader *reader, struct strv *keys)
{
    for (;; reader->at++) {
        const char *start = after_blanks(reader->at);
        const char *end = start + strspn(start, TOML_BARE_KEY);
        autojson struct json *key =
            end > start ? json_new_bytes(start, (size_t)(end - start)) : take_string(&end);
        if (!key || text_after(start, "'''") || text_after(start, "\"\"\""))
            return false;
        autofree char *name = text_without_nuls(json_string(key), json_length(key));
        STRV_ADD(keys, name);
        reader->at = after_blanks(end);
        if (*reader->at != '.')
            return true;
    }
}

static bool read_header(struct toml_reader *reader)
{
    reader->is_array_of_tables = text_after(reader->at, "[[");
    reader->at += reader->is_array_of_tables ? 2 : 1;
    strv_free(&reader->table);
    if (!read_keys(reader, &reader->table))
        return false;
    strv_extend(&reader->path, &reader->table);
    const char *end = text_after(reader->at, reader->is_array_of_tables ? "]]" : "]");
    reader->at = end ? end : reader->at;
    return end;
}

static bool read_pair(struct toml_reader *reader)
{
    strv_extend(&reader->path, &reader->table);
    if (!read_keys(reader, &reader->path) || *reader->at != '=')
        return false;
    const char *at = reader->value = reader->value_end = after_blanks(reader->at + 1);
    int depth = 0;
    while (*at && (depth > 0 || !strchr("\r\n#", *at))) {
        if ((unsigned char)*at > '~')
            return false;
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        reader->has_comment |= *at == '#';
        at = *at == '"' || *at == '\'' ? after_string(at) : *at == '#' ? after_comment(at) : at + 1;
        if (!at)
            return false;
        reader->value_end = at;
        at = after_blanks(at);
    }
    reader->at = at;
    return depth == 0 && reader->value_end > reader->value;
}

bool toml_read(struct toml_reader *reader)
{
    const char *previous = reader->at;
    reader->line = reader->at = after_space(previous);
    if (!*reader->at)
        return false;
    while (reader->line > previous && reader->line[-1] != '\n')
        reader->line--;
    reader->value = NULL;
    reader->has_comment = false;
    strv_free(&reader->path);
    bool sound = *reader->at == '[' ? read_header(reader) : read_pair(reader);
    const char *end = after_comment(after_blanks(reader->at));
    end += text_after(end, "\r\n") != NULL;
    reader->failed = !sound || (*end && *end != '\n');
    reader->at = end + (*end == '\n');
    return !reader->failed;
}
