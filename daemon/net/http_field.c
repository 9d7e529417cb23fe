#include "daemon/net/http_field.h"

#include <ctype.h>
#include <string.h>

size_t http_field_name_length(const char *text)
{
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
                        "!#$%&'*+-.^_`|~");
}

bool http_field_is_value(const char *text)
{
    for (; *text; text++)
        if (iscntrl((unsigned char)*text) && *text != '\t')
            return false;
    return true;
}

const char *http_field_value(const char *line)
{
    const char *colon = line + http_field_name_length(line);
    if (colon == line || *colon != ':' || !http_field_is_value(colon))
        return NULL;
    return colon + 1 + strspn(colon + 1, " \t");
}

static int fold(char c)
{
    return c == '_' || c == '.' ? '-' : tolower((unsigned char)c);
}

static bool starts_alike(const char *a, const char *b, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (fold(a[i]) != fold(b[i]))
            return false;
    return true;
}

bool http_field_is(const char *line, const char *names)
{
    size_t length = http_field_name_length(line);
    for (const char *name = names; *name; name += strspn(name, "* ")) {
        size_t fixed = strcspn(name, "* ");
        if ((name[fixed] == '*' ? length >= fixed : length == fixed) &&
            starts_alike(line, name, fixed))
            return true;
        name += fixed;
    }
    return false;
}

bool http_field_is_of_connection(const char *line)
{
    return http_field_is(line, "connection content-length expect host http2-settings keep-alive "
                               "proxy* te trailer transfer-encoding upgrade");
}

bool http_field_same_name(const char *line, const char *other)
{
    size_t length = http_field_name_length(line);
    return length == http_field_name_length(other) && starts_alike(line, other, length);
}
