#include "daemon/net/service_target.h"

#include <errno.h>
#include <string.h>

#include "base/buf.h"
#include "base/text.h"
#include "base/utf8.h"
#include "daemon/net/escape.h"

#define DECODINGS_MAX 4

/* What some servers take for a dot or a slash: the backslash, and Unicode's compatible forms. */
static const char *const equivalents[][2] = {
    {"\\", "/"},     {"\uFF0F", "/"}, {"\uFF3C", "/"}, {"\uFE68", "/"},  {"\u2215", "/"},
    {"\uFF0E", "."}, {"\uFE52", "."}, {"\u2024", "."}, {"\u2025", ".."},
};

/* The byte that the %XX at `text` stands for, or -1. */
static int escaped_byte(const char *text)
{
    int high = *text == '%' ? escape_hex_digit(text[1]) : -1;
    int low = high < 0 ? -1 : escape_hex_digit(text[2]);
    return low < 0 ? -1 : high * 16 + low;
}

/* Decodes in place, and returns whether anything changed. A NUL becomes another control. */
static bool decode(char *text)
{
    char *out = text;
    const char *at = text;
    while (*at) {
        int byte = escaped_byte(at);
        *out++ = (char)(byte < 0 ? *at : byte ? byte : '\1');
        at += byte < 0 ? 1 : 3;
    }
    *out = '\0';
    return out != at;
}

static void decode_fully(char *text)
{
    for (int i = 0; i < DECODINGS_MAX && decode(text); i++)
        continue;
}

static char *with_plain_separators(const char *path)
{
    autobuf struct buf out = {0};
    while (*path) {
        size_t i = 0;
        while (i < COUNT_OF(equivalents) && !text_after(path, equivalents[i][0]))
            i++;
        if (i == COUNT_OF(equivalents)) {
            buf_add_char(&out, *path++);
        } else {
            buf_add_text(&out, equivalents[i][1]);
            path += strlen(equivalents[i][0]);
        }
    }
    return buf_take(&out);
}

/* Some servers trim a segment, or end it at a semicolon or at a decoded "?" or "#". */
static bool has_dot_segment(const char *path)
{
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        size_t length = strspn(slash + 1, ". +");
        if (memchr(slash + 1, '.', length) && strchr("/;?#", slash[1 + length]))
            return true;
    }
    return false;
}

static bool is_readable(const char *path)
{
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at < ' ' || escaped_byte(at) >= 0)
            return false;
    return !strcasestr(path, "%u00") && !strcasestr(path, "%uff") &&
           utf8_valid_length(path, strlen(path)) == strlen(path);
}

int service_target_check(const char *target, struct error *err)
{
    for (const char *at = target; *at; at++)
        if ((unsigned char)*at <= ' ' || (unsigned char)*at > '~' || *at == '#')
            return error_set(err, EINVAL, "the URL has a character that must be percent-encoded");
    if (*target != '/')
        return error_set(err, EINVAL, "the request must name a path, and not a host");
    autofree char *path = mem_copy(target, strcspn(target, "?"));
    autofree char *query = mem_strdup(target + strlen(path));
    decode_fully(path);
    decode_fully(query);
    if (!is_readable(path))
        return error_set(err, EINVAL, "the path must decode to UTF-8 without control characters");
    autofree char *plain = with_plain_separators(path);
    if (has_dot_segment(plain))
        return error_set(err, EINVAL, "the path must have no \".\" or \"..\" segment");
    if (strcasestr(query, "?_method=") || strcasestr(query, "&_method="))
        return error_set(err, EINVAL, "the query must have no _method; use that method itself");
    return 0;
}

char *service_target_plain(const char *target)
{
    autobuf struct buf out = {0};
    const char *at = target;
    for (char last = '\0'; *at && *at != '?';) {
        int byte = escaped_byte(at);
        bool is_decoded = byte > ' ' && byte <= '~' && !strchr("%?#", byte);
        char c = (char)(is_decoded ? byte : *at);
        at += is_decoded ? 3 : 1;
        if (c != '/' || last != '/')
            buf_add_char(&out, c);
        last = c;
    }
    buf_add_text(&out, at);
    return buf_take(&out);
}
