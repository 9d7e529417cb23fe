/* The only user of yajl. Its own tree cuts strings at NUL and has no depth limit, and its UTF-8
 * and surrogate checks are loose, so the tree and those checks are ours. */
#include "proto/json.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"

#define BLANKS    " \t\r\n"
#define BARE_WORD "keys, and values other than numbers, true, false and null, need double quotes"

struct builder {
    struct json *root;
    struct json *open[JSON_DEPTH_MAX];
    size_t depth;
    size_t values;
    char *key;
    int result;
    struct error *err;
};

/* yajl's callbacks return 0 to stop it. */
static int stop(struct builder *builder, int result)
{
    builder->result = result;
    return 0;
}

static int place(struct builder *builder, struct json *value)
{
    autofree char *key = TAKE(builder->key);
    if (builder->depth)
        json_add(builder->open[builder->depth - 1], key, value);
    else
        builder->root = value;
    if (++builder->values > JSON_VALUES_MAX)
        return stop(builder,
                    error_set(builder->err, E2BIG, "more than %d values", JSON_VALUES_MAX));
    return 1;
}

static int open_container(struct builder *builder, struct json *container)
{
    if (!place(builder, container))
        return 0;
    if (builder->depth == JSON_DEPTH_MAX)
        return stop(builder,
                    error_set(builder->err, E2BIG, "nested deeper than %d levels", JSON_DEPTH_MAX));
    builder->open[builder->depth++] = container;
    return 1;
}

static int on_null(void *builder)
{
    return place(builder, json_new_null());
}

static int on_boolean(void *builder, int value)
{
    return place(builder, json_new_bool(value));
}

static int on_number(void *builder, const char *text, size_t length)
{
    return place(builder, json_new_number(text, length));
}

static int on_string(void *builder, const unsigned char *text, size_t length)
{
    return place(builder, json_new_bytes((const char *)text, length));
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
    struct builder *builder = context;
    if (memchr(text, '\0', length))
        return stop(builder, error_set(builder->err, EBADMSG, "a key holds a NUL character"));
    builder->key = mem_copy(text, length);
    return 1;
}

static int on_start_object(void *builder)
{
    return open_container(builder, json_new_object());
}

static int on_start_array(void *builder)
{
    return open_container(builder, json_new_array());
}

static int on_end_array(void *context)
{
    struct builder *builder = context;
    builder->depth--;
    return 1;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A repeated key would let two readers of one message see different values. */
static int on_end_object(void *context)
{
    struct builder *builder = context;
    const struct json *object = builder->open[--builder->depth];
    if (json_length(object) < 2)
        return 1;

    autofree const char **keys = mem_resize(NULL, json_length(object), sizeof *keys);
    size_t count = 0;
    JSON_FOREACH (member, object)
        keys[count++] = json_key(member);
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            return stop(builder, error_set(builder->err, ENOTUNIQ,
                                           "duplicate key \"%.80s\"; keep one of them", keys[i]));
    return 1;
}

/* 1 if `text` starts with the escape of a high surrogate, 2 of a low one, or else 0. */
static int surrogate_half(const char *text, const char *end)
{
    if (end - text < 6 || text[0] != '\\' || text[1] != 'u' || (text[2] | 0x20) != 'd')
        return 0;
    int digit = tolower((unsigned char)text[3]);
    return digit >= 'c' && digit <= 'f' ? 2 : digit >= '8' && digit <= 'b';
}

static const char *find_lone_surrogate(const char *text, const char *end)
{
    while (text < end && (text = memchr(text, '\\', (size_t)(end - text)))) {
        int half = surrogate_half(text, end);
        if (half == 2 || (half == 1 && surrogate_half(text + 6, end) != 2))
            return text;
        if (end - text < 2)
            break;
        text += half ? 12 : 2;
    }
    return NULL;
}

static int describe_syntax_error(yajl_handle parser, struct error *err)
{
    unsigned char *words = yajl_get_error(parser, 0, NULL, 0);
    const char *colon = strchr((const char *)words, ':');
    const char *start = colon ? colon + 2 : (const char *)words;
    int result = error_set(err, EBADMSG, "%.*s", (int)strcspn(start, ".\n"), start);
    yajl_free_error(parser, words);
    return result;
}

static void *reallocate(void *context, void *block, size_t size)
{
    return mem_resize(block, size, 1);
}

static void *allocate(void *context, size_t size)
{
    return mem_resize(NULL, size, 1);
}

static void release(void *context, void *block)
{
    free(block);
}

/* On failure, *offset is roughly where the error is. */
static int parse(const char *text, size_t length, struct json **out, size_t *offset,
                 struct error *err)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_start_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end_object,
        .yajl_start_array = on_start_array,
        .yajl_end_array = on_end_array,
    };
    if ((*offset = utf8_valid_length(text, length)) < length)
        return error_set(err, EBADMSG, "invalid UTF-8 at byte %zu", *offset);
    const char *lone = find_lone_surrogate(text, text + length);
    if (lone) {
        *offset = (size_t)(lone - text);
        return error_set(err, EBADMSG, "%.6s is half of a surrogate pair, not a character", lone);
    }

    struct builder builder = {.err = err};
    yajl_handle parser =
        yajl_alloc(&callbacks, &(yajl_alloc_funcs){allocate, reallocate, release, NULL}, &builder);
    yajl_config(parser, yajl_dont_validate_strings, 1);
    yajl_status status = yajl_parse(parser, (const unsigned char *)text, length);
    *offset = yajl_get_bytes_consumed(parser);
    if (status == yajl_status_ok)
        status = yajl_complete_parse(parser);
    /* yajl lets an unfinished string follow a whole value, but no string may hold a newline. */
    if (status == yajl_status_ok)
        status = yajl_parse(parser, (const unsigned char *)"\n", 1);
    if (status == yajl_status_error)
        builder.result = describe_syntax_error(parser, err);
    yajl_free(parser);
    free(builder.key);

    if (builder.result < 0)
        json_free(builder.root);
    else
        *out = builder.root;
    return builder.result;
}

int json_parse(const char *text, size_t length, struct json **out, struct error *err)
{
    size_t offset;
    return parse(text, length, out, &offset, err);
}

static char *skip_string(char *at)
{
    for (at++; *at && *at != '"' && *at != '\n'; at++)
        if (*at == '\\' && at[1])
            at++;
    return *at ? at + 1 : at;
}

/* Where the comment, Markdown fence or unusual blank at `at` ends, or NULL if none starts there. */
static char *filler_end(char *at)
{
    size_t blank = utf8_blank_length(at);
    if (blank)
        return at + blank;
    if (at[0] == '#' || (at[0] == '/' && at[1] == '/'))
        return at + strcspn(at, "\r\n");
    if (strncmp(at, "```", 3) == 0)
        return at + strspn(at, "`jsoncJSONC5");
    char *close = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
    return close ? close + 2 : NULL;
}

/* Overwrites filler and trailing commas with spaces, so that lines keep their numbers. */
static void blank_extensions(char *at)
{
    char *comma = NULL;
    char previous = '\0';
    while (*at) {
        char *end = filler_end(at);
        if (end) {
            for (; at < end; at++)
                if (*at != '\n' && *at != '\r')
                    *at = ' ';
        } else if (isspace((unsigned char)*at)) {
            at++;
        } else {
            if (comma && (*at == '}' || *at == ']'))
                *comma = ' ';
            comma = *at == ',' && previous != '[' && previous != '{' ? at : NULL;
            previous = *at;
            at = *at == '"' ? skip_string(at) : at + 1;
        }
    }
}

/* Whether it starts as `"name":` does, like a piece cut out of an object. */
static bool is_members(char *text)
{
    text += strspn(text, BLANKS);
    if (*text != '"')
        return false;
    text = skip_string(text);
    return text[strspn(text, BLANKS)] == ':';
}

/* The number of the line that `offset` is on. *line gets a copy of it. */
static size_t find_line(const char *text, size_t offset, char **line)
{
    size_t number = 1;
    const char *start = text;
    for (const char *at = text; at < text + offset; at++) {
        if (*at == '\n' || (*at == '\r' && at[1] != '\n')) {
            number++;
            start = at + 1;
        }
    }
    *line = mem_copy(start, strcspn(start, "\r\n"));
    return number;
}

static bool has_other_quotes(char *line)
{
    if (strstr(line, "“") || strstr(line, "”"))
        return true;
    for (char *at = line; *at; at = *at == '"' ? skip_string(at) : at + 1)
        if (*at == '\'' || text_after(at, "‘") || text_after(at, "’"))
            return true;
    return false;
}

/* Names the likely mistake, in place of the parser's error. It quotes nothing, since the line may
 * hold a secret. */
static const char *explain(const char *complaint, char *line)
{
    static const char *const causes[][2] = {
        {"premature EOF", "the file ends too soon; a closing }, ] or \" is missing"},
        {"trailing garbage", "there is more after the last }; look for a } too many, or join the "
                             "objects into one"},
        {"I expect ','", "a comma or a closing bracket is missing before this, or a quote inside "
                         "a string is not written as \\\""},
        {"occurs before a character", "a backslash in a string must be doubled, as in \"\\\\d\""},
        {"invalid character inside string", "a string is not closed on its line, or holds a tab"},
        {"invalid char in json", BARE_WORD},
        {"invalid string in json", BARE_WORD},
    };
    if (has_other_quotes(line) && !strstr(complaint, "surrogate"))
        return "JSON needs straight double quotes (\"), not curly or single ones";
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strstr(complaint, causes[i][0]))
            return causes[i][1];
    return complaint;
}

static int parse_blanked(const char *text, size_t length, struct json **out, struct error *err)
{
    size_t offset;
    struct error why;
    int result = parse(text, length, out, &offset, &why);
    if (result == 0)
        return 0;
    /* yajl stops just past the character that it refuses. */
    size_t valid = strnlen(text, utf8_valid_length(text, length));
    autofree char *line = NULL;
    size_t number = find_line(text, valid < length ? valid : offset - (offset > 0), &line);
    if (valid < length)
        return error_set(err, EBADMSG, "line %zu: this is not UTF-8; save the file as UTF-8",
                         number);
    return error_set(err, -result, "%sline %zu: %s",
                     result == -ENOTUNIQ ? "the object that ends on " : "", number,
                     result == -EBADMSG ? explain(why.text, line) : why.text);
}

int json_parse_relaxed(const char *data, size_t length, struct json **out, struct error *err)
{
    /* With room for braces around it. */
    struct buf decoded = {0};
    buf_add_char(&decoded, ' ');
    utf8_add_document(&decoded, data, length);
    buf_add_char(&decoded, ' ');
    length = decoded.length;
    autofree char *text = buf_take(&decoded);
    blank_extensions(text);
    if (is_members(text) || strspn(text, BLANKS) == length) {
        text[0] = '{';
        text[length - 1] = '}';
        blank_extensions(text); /* a last comma has become a trailing one */
    }
    return parse_blanked(text, length, out, err);
}

int json_parse_file(const char *path, struct json **out, struct error *err)
{
    autobuf struct buf data = {0};
    errno = -file_read(path, 16 * MIB, &data);
    if (errno)
        return error_errno(err, "cannot read %s", path);
    int result = json_parse_relaxed(buf_text(&data), data.length, out, err);
    return result < 0 ? error_wrap(err, result, "%s", path) : 0;
}
