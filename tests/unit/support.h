/* What several files of unit tests need. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "proto/json.h"

/* Parses JSON that is written with ' in place of ", which spares the C strings their escapes. */
static inline struct json *json_literal(const char *text)
{
    autofree char *quoted = mem_strdup(text);
    for (char *quote = quoted; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct json *value = NULL;
    cr_assert_eq(json_parse(quoted, strlen(quoted), &value, NULL), 0, "%s", quoted);
    return value;
}

static inline void assert_json(const struct json *value, const char *literal)
{
    autojson struct json *expected = json_literal(literal);
    autofree char *text = json_text(value);
    cr_assert(json_equal(value, expected), "%s is not %s", text, literal);
}

static inline void assert_contains(const char *text, const char *part)
{
    cr_assert(text && strstr(text, part), "\"%s\" is not in: %s", part, text ? text : "(null)");
}
