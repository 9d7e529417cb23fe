/* Enough of TOML to tell where each statement starts and ends, and which table it is in. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "client/install/syntax.h"

#define BARE_KEY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* The statement last read: a [header], or a key and its value. */
struct reader {
    const char *at;    /* the line after it */
    const char *line;  /* its first */
    const char *value; /* NULL for a header */
    const char *value_end;
    bool has_comment; /* inside the value */
    bool is_array_of_tables;
    bool failed;
    struct strv table; /* the latest header's keys */
    struct strv path;  /* those, and the statement's own */
};

static void reader_free(struct reader *reader)
{
    strv_free(&reader->table);
    strv_free(&reader->path);
}

#define autoreader CLEANUP(reader_free)

static const char *after_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static const char *after_comment(const char *at)
{
    return *at == '#' ? at + strcspn(at, "\n") : at;
}

/* Past blank lines and comments. */
static const char *after_space(const char *at)
{
    while (*at && strchr(" \t\r\n#", *at))
        at = *at == '#' ? after_comment(at) : at + 1;
    return at;
}

/* NULL if it does not end. */
static const char *after_string(const char *at)
{
    const char quote[] = {*at, '\0'};
    bool is_long = strspn(at, quote) >= 3;
    for (at += is_long ? 3 : 1; *at && (is_long || *at != '\n'); at++) {
        if (*at == '\\' && *quote == '"' && at[1])
            at++;
        else if (strspn(at, quote) >= (is_long ? 3 : 1))
            return at + (is_long ? strspn(at, quote) : 1);
    }
    return NULL;
}

/* Reads a one-line string, and moves past it. NULL for anything else. */
static struct json *take_string(const char **at)
{
    const char *start = *at;
    const char *end = *start == '"' || *start == '\'' ? after_string(start) : NULL;
    if (!end || text_after(start, "'''"))
        return NULL;
    *at = end;
    if (*start == '\'')
        return json_new_bytes(start + 1, (size_t)(end - start) - 2);
    struct json *string = NULL;
    json_parse(start, (size_t)(end - start), &string, NULL);
    return string;
}

/* A string or an array of strings; null for anything else. */
static struct json *decode(const char *at)
{
    autojson struct json *value = *at == '[' ? json_new_array() : take_string(&at);
    if (json_type(value) != JSON_ARRAY)
        return value ? TAKE(value) : json_new_null();
    for (at = after_space(at + 1); *at != ']'; at = after_space(at + (*at == ','))) {
        if (!json_append(value, take_string(&at)))
            return json_new_null();
        at = after_space(at);
    }
    return TAKE(value);
}

static bool read_keys(struct reader *reader, struct strv *keys)
{
    for (;; reader->at++) {
        const char *start = after_blanks(reader->at);
        const char *end = start + strspn(start, BARE_KEY);
        autojson struct json *key =
            end > start ? json_new_bytes(start, (size_t)(end - start)) : take_string(&end);
        if (!key)
            return false;
        STRV_ADD(keys, json_string(key));
        reader->at = after_blanks(end);
        if (*reader->at != '.')
            return true;
    }
}

static bool read_header(struct reader *reader)
{
    reader->is_array_of_tables = text_after(reader->at, "[[");
    reader->at += reader->is_array_of_tables ? 2 : 1;
    strv_free(&reader->table);
    if (!read_keys(reader, &reader->table))
        return false;
    strv_extend(&reader->path, &reader->table);
    const char *end = text_after(reader->at, reader->is_array_of_tables ? "]]" : "]");
    reader->at = end ? end : reader->at;
    return end;
}

static bool read_pair(struct reader *reader)
{
    strv_extend(&reader->path, &reader->table);
    if (!read_keys(reader, &reader->path) || *reader->at != '=')
        return false;
    const char *at = reader->value = reader->value_end = after_blanks(reader->at + 1);
    int depth = 0;
    while (*at && (depth > 0 || !strchr("\r\n#", *at))) {
        if ((unsigned char)*at > '~')
            return false;
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        reader->has_comment |= *at == '#';
        at = *at == '"' || *at == '\'' ? after_string(at) : *at == '#' ? after_comment(at) : at + 1;
        if (!at)
            return false;
        reader->value_end = at;
        at = after_blanks(at);
    }
    reader->at = at;
    return depth == 0 && reader->value_end > reader->value;
}

/* False at the end of the text, and at a fault. */
static bool read_statement(struct reader *reader)
{
    const char *previous = reader->at;
    reader->line = reader->at = after_space(previous);
    if (!*reader->at)
        return false;
    while (reader->line > previous && reader->line[-1] != '\n')
        reader->line--;
    reader->value = NULL;
    reader->has_comment = false;
    strv_free(&reader->path);
    bool sound = *reader->at == '[' ? read_header(reader) : read_pair(reader);
    const char *end = after_comment(after_blanks(reader->at));
    end += text_after(end, "\r\n") != NULL;
    reader->failed = !sound || (*end && *end != '\n');
    reader->at = end + (*end == '\n');
    return !reader->failed;
}

/* Whether the statement's path agrees with the entry's, as far as both go. */
static bool touches(const struct reader *reader, struct address address)
{
    const struct strv *path = &reader->path;
    return text_equal(path->items[0], address.section) &&
           (path->count < 2 || text_equal(path->items[1], address.name));
}

static bool belongs(const struct reader *reader, struct address address)
{
    return reader->table.count >= 2 && touches(reader, address);
}

/* The key, if the statement sets a member of the entry itself. */
static const char *member_key(const struct reader *reader, struct address address)
{
    bool is_member = reader->value && reader->path.count == 3 && belongs(reader, address);
    return is_member ? reader->path.items[2] : NULL;
}

static int read_entry(const char *text, struct address address, struct json **out,
                      struct error *err)
{
    autoreader struct reader reader = {syntax_after_bom(text)};
    autojson struct json *entry = NULL;
    while (read_statement(&reader)) {
        bool is_inline = reader.value && reader.table.count < 2;
        bool is_array = reader.is_array_of_tables && reader.table.count <= 2;
        if (touches(&reader, address) && (is_inline || is_array))
            return syntax_fault(text, reader.line,
                                "only a server with a [table] of its own can be edited", err);
        if (!entry && belongs(&reader, address))
            entry = json_new_object();
        const char *key = member_key(&reader, address);
        if (key && json_get(entry, key))
            return syntax_fault(text, reader.line, "this key is there twice", err);
        if (key)
            json_add(entry, key, decode(reader.value));
    }
    if (reader.failed)
        return syntax_fault(text, reader.line, "this is not valid TOML", err);
    *out = TAKE(entry);
    return 0;
}

static int set_member(struct buf *file, struct address address, const struct json *member,
                      struct error *err)
{
    const char *text = buf_text(file);
    autobuf struct buf value = {0};
    syntax_add_value(&value, member);
    autoreader struct reader reader = {syntax_after_bom(text)};
    const char *table_end = NULL;
    while (read_statement(&reader)) {
        if (belongs(&reader, address) && reader.table.count == 2)
            table_end = reader.at;
        if (!text_equal(member_key(&reader, address), json_key(member)))
            continue;
        if (reader.has_comment)
            return syntax_fault(text, reader.line, "a comment here would be lost", err);
        syntax_splice(file, reader.value, reader.value_end, buf_text(&value));
        return 0;
    }

    const char *newline = syntax_newline(text);
    const char *at = table_end ? table_end : text + file->length;
    bool is_first = at == syntax_after_bom(text);
    autobuf struct buf added = {0};
    buf_add_text(&added, is_first || at[-1] == '\n' ? "" : newline);
    if (!table_end)
        buf_printf(&added, "%s[%s.%s]%s", is_first ? "" : newline, address.section, address.name,
                   newline);
    buf_printf(&added, "%s = %s%s", json_key(member), buf_text(&value), newline);
    syntax_splice(file, at, at, buf_text(&added));
    return 0;
}

/* Its statements go, each with the blank line above it. Comments on lines of their own stay. */
static void remove_entry(struct buf *file, struct address address)
{
    const char *copied = buf_text(file);
    const char *newline = syntax_newline(copied);
    autoreader struct reader reader = {syntax_after_bom(copied)};
    autobuf struct buf kept = {0};
    while (read_statement(&reader)) {
        if (!belongs(&reader, address))
            continue;
        size_t gap = (size_t)(reader.line - copied);
        size_t blank = strlen(newline);
        bool follows_blank = gap >= blank && text_after(reader.line - blank, newline) &&
                             (gap == blank || copied[gap - blank - 1] == '\n');
        buf_add(&kept, copied, follows_blank ? gap - blank : gap);
        copied = reader.at;
    }
    syntax_splice(file, buf_text(file), copied, buf_text(&kept));
}

const struct syntax toml_syntax = {read_entry, set_member, remove_entry};
