#include "proto/sse.h"

#include <errno.h>
#include <string.h>

#define BOM "\xEF\xBB\xBF"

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

static void take_field(struct sse *sse, struct line line)
{
    if (!sse->begun)
        skip(&line, BOM);
    sse->begun = true;
    if (!skip(&line, "data:"))
        return;
    skip(&line, " ");
    if (sse->data.length)
        buf_add_char(&sse->data, '\n');
    buf_add(&sse->data, line.text, line.length);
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

void sse_free(struct sse *sse)
{
    lines_free(&sse->lines);
    buf_free(&sse->data);
}
