/* Reads and edits a server's table in a TOML file. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "client/install/syntax.h"
#include "proto/toml.h"

/* Whether one of the statement's path and the entry's path is a prefix of the other. */
static bool touches(const struct toml_reader *reader, struct address address)
{
    const struct strv *path = &reader->path;
    return text_equal(path->items[0], address.section) &&
           (path->count < 2 || text_equal(path->items[1], address.name));
}

static bool belongs(const struct toml_reader *reader, struct address address)
{
    return reader->table.count >= 2 && touches(reader, address);
}

/* The key, if the statement sets a member of the entry itself. */
static const char *member_key(const struct toml_reader *reader, struct address address)
{
    bool is_member = reader->value && reader->path.count == 3 && belongs(reader, address);
    return is_member ? reader->path.items[2] : NULL;
}

static int read_entry(const char *text, struct address address, struct json **out,
                      struct error *err)
{
    autotoml struct toml_reader reader = {syntax_after_bom(text)};
    autojson struct json *entry = NULL;
    while (toml_read(&reader)) {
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
            json_add(entry, key, toml_decode(reader.value));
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
    autotoml struct toml_reader reader = {syntax_after_bom(text)};
    const char *table_end = NULL;
    while (toml_read(&reader)) {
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

/* Removes the entry's statements, each with the blank line above it. Comment lines stay. */
static void remove_entry(struct buf *file, struct address address)
{
    const char *copied = buf_text(file);
    const char *newline = syntax_newline(copied);
    autotoml struct toml_reader reader = {syntax_after_bom(copied)};
    autobuf struct buf kept = {0};
    while (toml_read(&reader)) {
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
