#include "proto/skim.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static void begin_message(struct skim *skim)
{
    skim->complete = skim->is_response = false;
    skim->id.length = skim->method.length = skim->key.length = 0;
    skim->filling = &skim->key;
}

static void keep(struct skim *skim, char c)
{
    struct skim_field *field = skim->filling;
    if (field && field->length++ < sizeof field->text)
        field->text[field->length - 1] = c;
    else
        skim->filling = NULL;
}

static bool key_is(const struct skim *skim, const char *quoted)
{
    return skim->key.length == strlen(quoted) && !memcmp(skim->key.text, quoted, strlen(quoted));
}

/* "\u0069d" is "id" to the parser, and so must be to us. */
static void unescape(struct skim_field *key)
{
    autojson struct json *name = NULL;
    if (key->length > sizeof key->text || !memchr(key->text, '\\', key->length) ||
        json_parse(key->text, key->length, &name, NULL) < 0 || !json_string(name))
        return;
    memcpy(key->text + 1, json_string(name), json_length(name));
    key->length = json_length(name) + 2;
    key->text[key->length - 1] = '"';
}

static void begin_value(struct skim *skim)
{
    unescape(&skim->key);
    skim->is_response |= key_is(skim, "\"result\"") || key_is(skim, "\"error\"");
    skim->filling = key_is(skim, "\"id\"")       ? &skim->id
                    : key_is(skim, "\"method\"") ? &skim->method
                                                 : NULL;
    if (skim->filling)
        skim->filling->length = 0;
    skim->key.length = 0;
}

static void end_message(struct skim *skim)
{
    skim->complete = true;
    skim->is_response &= skim->method.length == 0;
    skim->filling = NULL;
    if (skim->found)
        skim->found(skim->context, skim);
}

/* Takes one character that is outside any string. */
static void step(struct skim *skim, char c)
{
    size_t members = skim->batch ? 2 : 1; /* the depth at which a message's members are */
    if (c == '{' || c == '[') {
        skim->batch |= skim->depth == 0 && c == '[';
        skim->filling = NULL;
        if (++skim->depth == members && c == '{')
            begin_message(skim);
    } else if (c == '}' || c == ']') {
        if (skim->depth && skim->depth-- == members && c == '}')
            end_message(skim);
    } else if (c == ':' && skim->depth == members) {
        begin_value(skim);
    } else if (c == ',' && skim->depth == members) {
        skim->filling = &skim->key;
    } else if (!isspace((unsigned char)c)) {
        keep(skim, c);
        skim->state = c == '"' ? SKIM_STRING : SKIM_BETWEEN;
    }
}

/* Passes over text that cannot end a string, at most as far as `last`. */
static const char *skip_plain(const char *data, const char *last)
{
    const char *quote = memchr(data, '"', (size_t)(last - data));
    const char *stop = quote ? quote : last;
    /* Only the backslashes just before it matter, and they are taken one by one. */
    while (stop > data && stop[-1] == '\\')
        stop--;
    return stop;
}

void skim_feed(struct skim *skim, const char *data, size_t length)
{
    for (const char *end = data + length; data < end; data++) {
        if (skim->state == SKIM_STRING && !skim->filling && *data != '\\')
            data = skip_plain(data, end - 1);
        if (skim->state == SKIM_BETWEEN) {
            step(skim, *data);
            continue;
        }
        keep(skim, *data);
        if (skim->state == SKIM_ESCAPE)
            skim->state = SKIM_STRING;
        else if (*data == '"' || *data == '\\')
            skim->state = *data == '"' ? SKIM_BETWEEN : SKIM_ESCAPE;
    }
}

static struct json *parse_field(const struct skim *skim, const struct skim_field *field)
{
    struct json *value = NULL;
    if (skim->complete && field->length && field->length <= sizeof field->text)
        json_parse(field->text, field->length, &value, NULL);
    return value;
}

struct json *skim_id(const struct skim *skim)
{
    autojson struct json *message = json_new_object();
    json_set(message, "id", parse_field(skim, &skim->id));
    return jsonrpc_id(message) ? json_take(message, "id") : NULL;
}

bool skim_method_is(const struct skim *skim, const char *method)
{
    autojson struct json *value = parse_field(skim, &skim->method);
    return text_equal(json_string(value), method);
}
