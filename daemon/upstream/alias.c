#include "daemon/upstream/alias.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static const char keywords[] =
    " and as assert async await break class continue def del elif else except finally for from"
    " global if import in is lambda nonlocal not or pass raise return try while with yield ";

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static char *identifier(const char *name)
{
    struct buf out = {0};
    if (isdigit((unsigned char)*name))
        buf_add_char(&out, '_');
    for (const char *at = name; *at; at++) {
        if (is_word(*at))
            buf_add_char(&out, (char)tolower((unsigned char)*at));
        else if (at == name || is_word(at[-1]))
            buf_add_char(&out, '_');
    }
    if (text_is_among(buf_text(&out), keywords))
        buf_add_char(&out, '_');
    return buf_take(&out);
}

/* The highest number that follows `base` in an alias, counting `base` itself as 1. */
static unsigned long highest_suffix(const struct strv *taken, const char *base)
{
    size_t length = strlen(base);
    unsigned long highest = 1;
    STRV_FOREACH (alias, taken) {
        if (strncmp(alias, base, length) != 0 || alias[length] != '_')
            continue;
        const char *digits = alias + length + 1;
        bool numbered = strlen(digits) < 9 && !digits[strspn(digits, "0123456789")];
        unsigned long number = numbered ? strtoul(digits, NULL, 10) : 0;
        highest = number > highest ? number : highest;
    }
    return highest;
}

const char *alias_take(struct strv *taken, const char *name)
{
    autofree char *base = identifier(name);
    if (strv_contains(taken, base))
        strv_printf(taken, "%s_%lu", base, highest_suffix(taken, base) + 1);
    else
        STRV_ADD(taken, base);
    return taken->items[taken->count - 1];
}
