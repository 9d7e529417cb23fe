#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

#define LARGEST 1e15 /* well inside what a double holds exactly */

struct unit {
    const char *spellings; /* lower case, each between spaces; "  " is no unit at all */
    double factor;
};

static const struct unit no_units[] = {{"  ", 1}, {0}};

static const struct unit size_units[] = {
    {"  b byte bytes ", 1},    {" k kb ki kib ", 0x1p10}, {" m mb mi mib ", 0x1p20},
    {" g gb gi gib ", 0x1p30}, {" t tb ti tib ", 0x1p40}, {0},
};

static const struct unit duration_units[] = {
    {"  s sec secs second seconds ", 1},
    {" ms msec ", 1e-3},
    {" m min mins minute minutes ", 60},
    {" h hr hrs hour hours ", 3600},
    {" d day days ", 86400},
    {" w week weeks ", 604800},
    {0},
};

/* Skips blanks, with the no-break spaces that documents put between a number and its unit. */
static const char *skip_blanks(const char *text)
{
    for (size_t size; (size = isspace((unsigned char)*text) ? 1 : utf8_blank_length(text));)
        text += size;
    return text;
}

static bool parse(const char *text, const struct unit *units, double *value)
{
    text = skip_blanks(text);
    char *end;
    double number = strtod(text, &end);
    /* strtod also takes signs, "inf" and hexadecimal. */
    if (end == text || *text == '-' || strspn(text, "0123456789.eE+-") < (size_t)(end - text))
        return false;

    const char *rest = skip_blanks(end);
    char word[16] = " ";
    size_t length = 1;
    while (isalpha((unsigned char)*rest) && length < sizeof word - 2)
        word[length++] = (char)tolower((unsigned char)*rest++);
    word[length] = ' ';
    if (*skip_blanks(rest))
        return false;

    for (; units->spellings; units++) {
        if (strstr(units->spellings, word) && number * units->factor <= LARGEST) {
            *value = number * units->factor;
            return true;
        }
    }
    return false;
}

static int refuse(const char *text, const char *expected, struct error *err)
{
    return error_set(err, EINVAL, "\"%.60s\" is not %s%s", text, expected,
                     strchr(text, ',') ? " (use a point for decimals, and no separators)" : "");
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    double value;
    if (!parse(text, size_units, &value))
        return refuse(text, "a size; write bytes, or a number and a unit as in 512m or 1.5G", err);
    *bytes = (uint64_t)value;
    return 0;
}

int units_parse_duration(const char *text, double *seconds, struct error *err)
{
    if (!parse(text, duration_units, seconds))
        return refuse(text, "a duration; write seconds, or a number and a unit as in 30s, 5m or 1h",
                      err);
    return 0;
}

int units_parse_number(const char *text, double *number, struct error *err)
{
    return parse(text, no_units, number) ? 0 : refuse(text, "a number of 0 or more", err);
}

struct units_text units_size(uint64_t bytes)
{
    static const char *const names[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t name = 0;
    for (; value >= 1024 && name + 1 < COUNT_OF(names); name++)
        value /= 1024;
    struct units_text out;
    bool whole = value == (double)(uint64_t)value;
    snprintf(out.text, sizeof out.text, "%.*f %s", whole ? 0 : 1, value, names[name]);
    return out;
}

struct units_text units_duration(double seconds)
{
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%.15gs", (double)(int64_t)(seconds * 1e3 + 0.5) / 1e3);
    return out;
}
