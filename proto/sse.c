#include "proto/sse.h"

#include <errno.h>
#include <string.h>

#define BOM    "\xEF\xBB\xBF"
#define ID_MAX 4096

/* A CR becomes a newline at once, since an event must not wait to see whether an LF follows. */
void sse_add(struct sse *sse, const char *data, size_t length)
{
    for (const char *end = data + length; data < end;) {
        data += sse->after_cr && *data == '\n';
        const char *cr = memchr(data, '\r', (size_t)(end - data));
        buf_add(&sse->lines.pending, data, (size_t)((cr ? cr : end) - data));
        if (cr)
            buf_add_char(&sse->lines.pending, '\n');
        sse->after_cr = cr != NULL;
        data = cr ? cr + 1 : end;
    }
}

static bool skip(struct line *line, const char *prefix)
{
    size_t length = strlen(prefix);
    if (line->length < length || memcmp(line->text, prefix, length) != 0)
        return false;
    line->text += length;
    line->length -= length;
    return true;
}

/* If the line is the field `name`, leaves only its value. */
static bool is_field(struct line *line, const char *name)
{
    struct line value = *line;
    if (!skip(&value, name) || (value.length && !skip(&value, ":")))
        return false;
    skip(&value, " ");
    *line = value;
    return true;
}

static void take_id(struct sse *sse, struct line value)
{
    if (memchr(value.text, '\0', value.length))
        return;
    free(sse->id);
    sse->id = value.length && value.length <= ID_MAX ? mem_copy(value.text, value.length) : NULL;
}

static void take_retry(struct sse *sse, struct line value)
{
    autofree char *digits = mem_copy(value.text, value.length);
    if (value.length && value.length <= 9 && strspn(digits, "0123456789") == value.length)
        sse->retry = strtod(digits, NULL) / 1e3;
}

static void take_field(struct sse *sse, struct line line)
{
    if (!sse->begun)
        skip(&line, BOM);
    sse->begun = true;
    if (line.length == 0) {
        mem_replace(&sse->last_id, sse->id);
    } else if (is_field(&line, "id")) {
        take_id(sse, line);
    } else if (is_field(&line, "retry")) {
        take_retry(sse, line);
    } else if (is_field(&line, "data")) {
        if (sse->data.length)
            buf_add_char(&sse->data, '\n');
        buf_add(&sse->data, line.text, line.length);
    }
}

int sse_next(struct sse *sse, struct line *data)
{
    if (sse->returned)
        buf_free(&sse->data);
    sse->returned = false;
    for (struct line line; lines_next(&sse->lines, &line);) {
        take_field(sse, line);
        if (line.overflow || sse->data.length > sse->lines.limit)
            return -EMSGSIZE;
        if (line.length == 0 && sse->data.length) {
            *data = (struct line){buf_text(&sse->data), sse->data.length, NULL};
            sse->returned = true;
            return 1;
        }
    }
    return sse->lines.overflow ? -EMSGSIZE : 0;
}

void sse_restart(struct sse *sse)
{
    struct sse next = {.lines.limit = sse->lines.limit, .retry = sse->retry};
    next.id = mem_strdup(sse->last_id);
    next.last_id = TAKE(sse->last_id);
    sse_free(sse);
    *sse = next;
}

void sse_free(struct sse *sse)
{
    lines_free(&sse->lines);
    free(TAKE(sse->id));
    free(TAKE(sse->last_id));
    buf_free(&sse->data);
}
