/* JSON values as a tree.
 *
 * A container owns its children; the functions that add one take ownership of it. Getters accept
 * NULL and values of the wrong type and then return their fallback, so lookups chain. Strings are
 * always valid UTF-8 and may hold NULs. Numbers keep the text that they were written with. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

#define JSON_DEPTH_MAX  64
#define JSON_VALUES_MAX 1000000 /* in one parsed document; it bounds the tree's memory */

enum json_type {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
};

struct json;

#define autojson CLEANUP(json_free_at)

/* Visits the items of an array or the members of an object, in order. */
#define JSON_FOREACH(item, container)                                                              \
    for (const struct json *item = json_first(container); item; item = json_next(item)) /* NOLINT  \
                                                                                         */

/* Fails with -EBADMSG for bad syntax or encoding, and with -E2BIG or -ENOTUNIQ for valid JSON that
 * is too deep or too large, or repeats a key. */
int json_parse(const char *text, size_t length, struct json **out, struct error *err);
/* For what people write: also comments, trailing commas, a BOM, UTF-16 and a Markdown fence. Errors
 * name the line. A document of members without their braces, or of nothing, is an object. */
int json_parse_relaxed(const char *data, size_t length, struct json **out, struct error *err);
/* Reads at most 16 MiB with json_parse_relaxed(). Errors name the file. */
int json_parse_file(const char *path, struct json **out, struct error *err);

/* Compact, on one line. A NULL value is written as null. */
void json_write(struct buf *out, const struct json *value);
char *json_text(const struct json *value);

struct json *json_new_null(void);
struct json *json_new_bool(bool value);
struct json *json_new_int(int64_t value);
struct json *json_new_double(double value);
/* `text` must be a JSON number. */
struct json *json_new_number(const char *text, size_t length);
/* Bad bytes become U+FFFD. */
struct json *json_new_string(const char *text);
struct json *json_new_bytes(const char *text, size_t length);
struct json *json_new_strings(const struct strv *texts);
struct json *json_new_array(void);
struct json *json_new_object(void);
struct json *json_copy(const struct json *value);
void json_free(struct json *value);
void json_free_at(struct json **value);

/* These return the value that they were given, to build in. A NULL value adds nothing. */
struct json *json_append(struct json *array, struct json *value);
/* Replaces a member of that name. */
struct json *json_set(struct json *object, const char *key, struct json *value);
/* Does not look for a member of that name, so it takes constant time. */
struct json *json_add(struct json *object, const char *key, struct json *value);
/* A NULL `text` adds nothing. */
void json_set_string(struct json *object, const char *key, const char *text);
void json_set_int(struct json *object, const char *key, int64_t value);
void json_set_double(struct json *object, const char *key, double value);
void json_set_bool(struct json *object, const char *key, bool value);
/* Removes a member and hands it to the caller; NULL if there is none. */
struct json *json_take(struct json *object, const char *key);
/* Removes the members that are null, in one pass. */
void json_drop_nulls(struct json *object);

enum json_type json_type(const struct json *value);
/* "a string", "an array": for messages. */
const char *json_type_name(enum json_type type);
const struct json *json_get(const struct json *object, const char *key);
struct json *json_edit(struct json *object, const char *key);
const struct json *json_first(const struct json *container);
const struct json *json_next(const struct json *item);
const char *json_key(const struct json *member);
/* Bytes in a string, or children in a container. */
size_t json_length(const struct json *value);
/* About how many bytes of memory it takes, with its keys. Not for NULL. */
size_t json_weight(const struct json *value);
const char *json_string(const struct json *value);
/* The text of a string or of a number. */
const char *json_scalar(const struct json *value);
double json_double(const struct json *value, double fallback);
int64_t json_int(const struct json *value, int64_t fallback);
bool json_true(const struct json *value);
/* Whether it is a string that C can hold whole: one with no NUL in it. */
bool json_is_text(const struct json *value);
/* Members are compared in order. */
bool json_equal(const struct json *a, const struct json *b);

static inline const char *json_get_string(const struct json *object, const char *key)
{
    return json_string(json_get(object, key));
}

static inline int64_t json_get_int(const struct json *object, const char *key, int64_t fallback)
{
    return json_int(json_get(object, key), fallback);
}
