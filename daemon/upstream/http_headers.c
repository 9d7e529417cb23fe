#include "daemon/upstream/http_headers.h"

#include <ctype.h>
#include <string.h>

#include "base/base64.h"
#include "base/text.h"

#define MARK      "x-mcp-header"
#define MARKS_MAX 64

static bool is_safe(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isprint((unsigned char)text[i]))
            return false;
    return length && text[0] != ' ' && text[length - 1] != ' ' && !text_after(text, "=?base64?");
}

static void add_header(struct strv *headers, const char *prefix, const char *name,
                       const struct json *value)
{
    autofree char *written = json_string(value) ? NULL : json_text(value);
    const char *text = written ? written : json_string(value);
    size_t length = written ? strlen(written) : json_length(value);
    if (is_safe(text, length)) {
        strv_printf(headers, "%s%s: %s", prefix, name, text);
        return;
    }
    autobuf struct buf encoded = {0};
    base64_encode(&encoded, text, length);
    strv_printf(headers, "%s%s: =?base64?%s?=", prefix, name, buf_text(&encoded));
}

static void add_arguments(struct strv *headers, const struct json *schema, const struct json *value)
{
    const struct json *properties = json_get(schema, "properties");
    if (json_get_string(schema, MARK) && json_type(value) != JSON_NULL)
        add_header(headers, "Mcp-Param-", json_get_string(schema, MARK), value);
    JSON_FOREACH (property, json_type(properties) == JSON_OBJECT ? properties : NULL)
        add_arguments(headers, property, json_get(value, json_key(property)));
}

void http_headers_add_headers(struct strv *headers, const struct json *message,
                              const struct json *schema)
{
    const struct json *params = json_get(message, "params");
    if (json_get(message, "method"))
        add_header(headers, "Mcp-", "Method", json_get(message, "method"));
    if (json_get(params, "name"))
        add_header(headers, "Mcp-", "Name", json_get(params, "name"));
    add_arguments(headers, schema, json_get(params, "arguments"));
}

static bool take_mark(const struct json *schema, struct strv *seen)
{
    const struct json *mark = json_get(schema, MARK);
    const char *type = json_get_string(schema, "type");
    if (!json_is_text(mark) || !json_length(mark) || seen->count == MARKS_MAX ||
        !(text_equal(type, "string") || text_equal(type, "integer") || text_equal(type, "boolean")))
        return false;
    autofree char *name = mem_strdup(json_string(mark));
    for (char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
            return false;
        *at = (char)tolower((unsigned char)*at);
    }
    bool fresh = !strv_contains(seen, name);
    STRV_ADD(seen, name);
    return fresh;
}

/* `reachable`: the path from the root to this schema has only "properties" keys. */
static bool check(const struct json *schema, bool reachable, struct strv *seen)
{
    if (json_get(schema, MARK) && !(reachable && take_mark(schema, seen)))
        return false;
    const struct json *properties = json_get(schema, "properties");
    JSON_FOREACH (property, properties)
        if (!check(property, reachable, seen))
            return false;
    JSON_FOREACH (member, schema)
        if (member != properties && !check(member, false, seen))
            return false;
    return true;
}

bool http_headers_is_valid(const struct json *schema)
{
    autostrv struct strv seen = {0};
    return check(schema, true, &seen);
}
