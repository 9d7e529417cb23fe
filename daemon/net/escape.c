#include "daemon/net/escape.h"

#include <string.h>

#include "base/mem.h"

#define NESTING_MAX 8
#define DIGITS_MAX  6

struct reader {
    const char *text;
    size_t length;
    size_t at;
};

int escape_hex_digit(int c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 'a' - 'A';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* The byte that many places ahead, or -1. */
static int peek(const struct reader *reader, size_t ahead)
{
    bool is_past_end = reader->at + ahead >= reader->length;
    return is_past_end ? -1 : (unsigned char)reader->text[reader->at + ahead];
}

static bool take(struct reader *reader, const char *word)
{
    for (size_t i = 0; word[i]; i++)
        if (peek(reader, i) != word[i])
            return false;
    reader->at += strlen(word);
    return true;
}

/* Each of these returns a character, or -1. */

static int take_number(struct reader *reader, int base, size_t fewest, size_t most)
{
    int number = 0;
    size_t count = 0;
    for (; count < most; count++) {
        int digit = escape_hex_digit(peek(reader, count));
        if (digit < 0 || digit >= base)
            break;
        number = number * base + digit;
    }
    if (count < fewest)
        return -1;
    reader->at += count;
    return number;
}

static int after_percent(struct reader *reader)
{
    return take_number(reader, 16, 2, 2);
}

static int after_backslash(struct reader *reader)
{
    if (take(reader, "u"))
        return take_number(reader, 16, 4, 4);
    if (take(reader, "x"))
        return take_number(reader, 16, 2, 2);
    if (take(reader, "n"))
        return '\n';
    if (take(reader, "r"))
        return '\r';
    int c = peek(reader, 0);
    if (c <= 0 || !strchr("\\/\"'", c))
        return -1;
    reader->at++;
    return c;
}

static int after_ampersand(struct reader *reader)
{
    static const struct {
        const char *name;
        int c;
    } entities[] = {{"amp;", '&'}, {"lt;", '<'}, {"gt;", '>'}, {"quot;", '"'}, {"apos;", '\''}};
    for (size_t i = 0; i < COUNT_OF(entities); i++)
        if (take(reader, entities[i].name))
            return entities[i].c;
    if (!take(reader, "#"))
        return -1;
    int c = take_number(reader, take(reader, "x") || take(reader, "X") ? 16 : 10, 1, DIGITS_MAX);
    return c >= 0 && take(reader, ";") ? c : -1;
}

size_t escape_read(const char *text, size_t length, int wanted, int *c)
{
    struct reader reader = {text, length, .at = 1};
    int found = (unsigned char)*text;
    for (int depth = 0; depth < NESTING_MAX && escape_may_start(found); depth++) {
        found = found == '%'   ? after_percent(&reader)
                : found == '&' ? after_ampersand(&reader)
                               : after_backslash(&reader);
        if (found == wanted)
            break;
    }
    if (found < 0)
        return 0;
    *c = found;
    return reader.at;
}
