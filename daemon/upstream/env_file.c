#include "daemon/upstream/env_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"

#define FILE_MAX (128 * KIB)
#define BLANKS   " \t\r"

size_t env_file_name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return isdigit((unsigned char)*text) ? 0 : length;
}

/* Returns what follows the closing quote, or NULL. Only double quotes have escapes. */
static const char *read_quoted(const char *at, struct buf *value)
{
    char quote = *at++;
    for (; *at && *at != quote; at++) {
        bool escaped = quote == '"' && *at == '\\' && at[1] && strchr("nr\"\\", at[1]);
        at += escaped;
        if (escaped && isalpha((unsigned char)*at))
            buf_add_char(value, *at == 'n' ? '\n' : '\r');
        else if (!text_after(at, "\r\n"))
            buf_add_char(value, *at);
    }
    return *at ? at + 1 : NULL;
}

/* A "#" starts a comment only after a blank. */
static const char *read_unquoted(const char *at, struct buf *value)
{
    for (; *at && *at != '\n' && !(*at == '#' && strchr(BLANKS, at[-1])); at++)
        buf_add_char(value, *at);
    buf_trim(value);
    return at;
}

/* Returns what follows the value, or NULL if this is no assignment. */
static const char *read_assignment(const char *at, struct json *env)
{
    if (text_after(at, "export "))
        at += strlen("export") + strspn(at + strlen("export"), BLANKS);
    autofree char *name = mem_copy(at, strcspn(at, "=\n" BLANKS));
    at += strlen(name);
    at += strspn(at, BLANKS);
    if (!*name || *at++ != '=')
        return NULL;
    at += strspn(at, BLANKS);
    autobuf struct buf value = {0};
    at = *at && strchr("\"'`", *at) ? read_quoted(at, &value) : read_unquoted(at, &value);
    json_set_string(env, name, buf_text(&value));
    return at ? at + strspn(at, BLANKS) : NULL;
}

static size_t line_number(const char *text, const char *at)
{
    size_t number = 1;
    while (text < at)
        number += *text++ == '\n';
    return number;
}

int env_file_read(const char *path, struct json *env, struct error *err)
{
    autobuf struct buf bytes = {0};
    autobuf struct buf document = {0};
    int result = file_read(path, FILE_MAX, &bytes);
    if (result < 0)
        return error_set(err, -result, "cannot read %s: %s", path, strerror(-result));
    utf8_add_document(&document, buf_text(&bytes), bytes.length);
    const char *text = buf_text(&document);
    if (utf8_valid_length(text, strlen(text)) != document.length)
        return error_set(err, EILSEQ, "%s is not UTF-8 text; save it as that", path);

    for (const char *at = text; *(at += strspn(at, BLANKS "\n"));) {
        const char *end = *at == '#' ? at : read_assignment(at, env);
        if (!end || !strchr("#\n", *end))
            return error_set(err, EINVAL, "line %zu of %s is not NAME=value or NAME=\"value\"",
                             line_number(text, at), path);
        at = end + strcspn(end, "\n");
    }
    return 0;
}
