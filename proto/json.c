#include "proto/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"

#define MALLOC_OVERHEAD 16

struct json {
    enum json_type type;
    size_t length; /* of `text`, or the number of children, or a boolean's value */
    char *key;
    struct json *next;
    struct json *first;
    struct json *last;
    char text[];
};

static struct json *make(enum json_type type, const char *text, size_t length)
{
    struct json *value = mem_resize(NULL, 1, sizeof *value + length + 1);
    *value = (struct json){.type = type, .length = length};
    memcpy(value->text, text, length);
    value->text[length] = '\0';
    return value;
}

struct json *json_new_null(void)
{
    return make(JSON_NULL, "", 0);
}

struct json *json_new_bool(bool value)
{
    struct json *made = make(JSON_BOOL, "", 0);
    made->length = value;
    return made;
}

struct json *json_new_number(const char *text, size_t length)
{
    return make(JSON_NUMBER, text, length);
}

struct json *json_new_int(int64_t value)
{
    char text[32];
    return json_new_number(text, (size_t)snprintf(text, sizeof text, "%" PRId64, value));
}

struct json *json_new_double(double value)
{
    char text[32];
    if (!isfinite(value))
        return json_new_null();
    return json_new_number(text, (size_t)snprintf(text, sizeof text, "%.15g", value));
}

struct json *json_new_bytes(const char *text, size_t length)
{
    if (utf8_valid_length(text, length) == length)
        return make(JSON_STRING, text, length);
    autobuf struct buf repaired = {0};
    utf8_add_repaired(&repaired, text, length);
    return make(JSON_STRING, buf_text(&repaired), repaired.length);
}

struct json *json_new_string(const char *text)
{
    return json_new_bytes(text, strlen(text));
}

struct json *json_new_strings(const struct strv *texts)
{
    struct json *array = json_new_array();
    STRV_FOREACH (text, texts)
        json_append(array, json_new_string(text));
    return array;
}

struct json *json_new_array(void)
{
    return make(JSON_ARRAY, "", 0);
}

struct json *json_new_object(void)
{
    return make(JSON_OBJECT, "", 0);
}

struct json *json_copy(const struct json *value)
{
    if (!value)
        return NULL;
    if (value->type == JSON_BOOL)
        return json_new_bool(value->length);
    struct json *copy = make(value->type, value->text, json_scalar(value) ? value->length : 0);
    JSON_FOREACH (child, value)
        json_add(copy, child->key, json_copy(child));
    return copy;
}

void json_free(struct json *value)
{
    if (!value)
        return;
    for (struct json *child = value->first, *next; child; child = next) {
        next = child->next;
        json_free(child);
    }
    free(value->key);
    free(value);
}

void json_free_at(struct json **value)
{
    json_free(TAKE(*value));
}

struct json *json_add(struct json *object, const char *key, struct json *value)
{
    if (!value)
        return NULL;
    mem_replace(&value->key, key);
    *(object->last ? &object->last->next : &object->first) = value;
    object->last = value;
    object->length++;
    return value;
}

struct json *json_append(struct json *array, struct json *value)
{
    return json_add(array, NULL, value);
}

struct json *json_set(struct json *object, const char *key, struct json *value)
{
    if (!value)
        return NULL;
    autojson struct json *old = json_take(object, key); /* `key` may be its own */
    return json_add(object, key, value);
}

void json_set_string(struct json *object, const char *key, const char *text)
{
    json_set(object, key, text ? json_new_string(text) : NULL);
}

void json_set_int(struct json *object, const char *key, int64_t value)
{
    json_set(object, key, json_new_int(value));
}

void json_set_double(struct json *object, const char *key, double value)
{
    json_set(object, key, json_new_double(value));
}

void json_set_bool(struct json *object, const char *key, bool value)
{
    json_set(object, key, json_new_bool(value));
}

struct json *json_take(struct json *object, const char *key)
{
    if (!object || object->type != JSON_OBJECT)
        return NULL;
    struct json *before = NULL;
    for (struct json *member = object->first; member; before = member, member = member->next) {
        if (strcmp(member->key, key) != 0)
            continue;
        *(before ? &before->next : &object->first) = TAKE(member->next);
        if (object->last == member)
            object->last = before;
        object->length--;
        return member;
    }
    return NULL;
}

void json_drop_nulls(struct json *object)
{
    object->last = NULL;
    for (struct json **link = &object->first, *member; (member = *link);) {
        if (member->type == JSON_NULL) {
            *link = member->next;
            object->length--;
            json_free(member);
        } else {
            object->last = member;
            link = &member->next;
        }
    }
}

enum json_type json_type(const struct json *value)
{
    return value ? value->type : JSON_NULL;
}

const char *json_type_name(enum json_type type)
{
    static const char *const names[] = {
        [JSON_NULL] = "null",       [JSON_BOOL] = "a boolean", [JSON_NUMBER] = "a number",
        [JSON_STRING] = "a string", [JSON_ARRAY] = "an array", [JSON_OBJECT] = "an object",
    };
    return names[type];
}

static struct json *find(const struct json *object, const char *key)
{
    if (!object || object->type != JSON_OBJECT)
        return NULL;
    struct json *member = object->first;
    while (member && strcmp(member->key, key) != 0)
        member = member->next;
    return member;
}

const struct json *json_get(const struct json *object, const char *key)
{
    return find(object, key);
}

struct json *json_edit(struct json *object, const char *key)
{
    return find(object, key);
}

const struct json *json_first(const struct json *container)
{
    return container ? container->first : NULL;
}

const struct json *json_next(const struct json *item)
{
    return item ? item->next : NULL;
}

const char *json_key(const struct json *member)
{
    return member->key;
}

size_t json_length(const struct json *value)
{
    return value && value->type != JSON_BOOL ? value->length : 0;
}

size_t json_weight(const struct json *value)
{
    size_t bytes = sizeof *value + MALLOC_OVERHEAD + (value->key ? strlen(value->key) : 0);
    JSON_FOREACH (child, value)
        bytes += json_weight(child);
    return bytes + json_length(value);
}

const char *json_string(const struct json *value)
{
    return value && value->type == JSON_STRING ? value->text : NULL;
}

const char *json_scalar(const struct json *value)
{
    return value && value->type == JSON_NUMBER ? value->text : json_string(value);
}

double json_double(const struct json *value, double fallback)
{
    return value && value->type == JSON_NUMBER ? strtod(value->text, NULL) : fallback;
}

int64_t json_int(const struct json *value, int64_t fallback)
{
    double number = json_double(value, NAN);
    return number >= -0x1p62 && number <= 0x1p62 ? (int64_t)number : fallback;
}

bool json_true(const struct json *value)
{
    return value && value->type == JSON_BOOL && value->length;
}

bool json_is_text(const struct json *value)
{
    return value && value->type == JSON_STRING && strlen(value->text) == value->length;
}

bool json_equal(const struct json *a, const struct json *b)
{
    if (!a || !b)
        return a == b;
    if (a->type != b->type || a->length != b->length)
        return false;
    if (json_scalar(a))
        return memcmp(a->text, b->text, a->length) == 0;
    for (a = a->first, b = b->first; a && b; a = a->next, b = b->next)
        if (!text_equal(a->key, b->key) || !json_equal(a, b))
            return false;
    return true;
}

/* How many bytes at the start of `text` need escaping as one character; 0 if it needs none. */
static size_t escaped_size(const unsigned char *text)
{
    if (text[0] < 0x20 || text[0] == '"' || text[0] == '\\' || text[0] == 0x7F)
        return 1;
    /* C1 controls drive terminals, U+2028 and U+2029 end a line for some readers, and those after
     * them and from U+2066 reorder what is shown. */
    if (text[0] == 0xC2 && text[1] < 0xA0)
        return 2;
    bool active = text[0] == 0xE2 && ((text[1] == 0x80 && text[2] >= 0xA8 && text[2] <= 0xAE) ||
                                      (text[1] == 0x81 && text[2] >= 0xA6 && text[2] <= 0xA9));
    return active ? 3 : 0;
}

static void write_escape(struct buf *out, uint32_t c)
{
    static const char *const short_forms[] = {
        ['\b'] = "\\b", ['\f'] = "\\f", ['\t'] = "\\t",  ['\n'] = "\\n",
        ['\r'] = "\\r", ['"'] = "\\\"", ['\\'] = "\\\\",
    };
    char text[8];
    if (c < COUNT_OF(short_forms) && short_forms[c])
        buf_add(out, short_forms[c], 2);
    else
        buf_add(out, text, (size_t)snprintf(text, sizeof text, "\\u%04x", c & 0xFFFF));
}

static void write_string(struct buf *out, const char *text, size_t length)
{
    buf_add_char(out, '"');
    size_t written = 0;
    for (size_t at = 0; at < length; at++) {
        size_t size = escaped_size((const unsigned char *)text + at);
        if (size == 0)
            continue;
        uint32_t c = 0;
        utf8_decode(text + at, size, &c);
        buf_add(out, text + written, at - written);
        write_escape(out, c);
        written = at + size;
        at += size - 1;
    }
    buf_add(out, text + written, length - written);
    buf_add_char(out, '"');
}

static void write_children(struct buf *out, const struct json *container, const char brackets[2])
{
    buf_add_char(out, brackets[0]);
    JSON_FOREACH (child, container) {
        if (container->type == JSON_OBJECT) {
            write_string(out, child->key, strlen(child->key));
            buf_add_char(out, ':');
        }
        json_write(out, child);
        if (child->next)
            buf_add_char(out, ',');
    }
    buf_add_char(out, brackets[1]);
}

void json_write(struct buf *out, const struct json *value)
{
    if (!value || value->type == JSON_NULL)
        buf_add_text(out, "null");
    else if (value->type == JSON_BOOL)
        buf_add_text(out, value->length ? "true" : "false");
    else if (value->type == JSON_NUMBER)
        buf_add(out, value->text, value->length);
    else if (value->type == JSON_STRING)
        write_string(out, value->text, value->length);
    else
        write_children(out, value, value->type == JSON_ARRAY ? "[]" : "{}");
}

char *json_text(const struct json *value)
{
    struct buf out = {0};
    json_write(&out, value);
    return buf_take(&out);
}
