#include "proto/sse.h"

#include <errno.h>
#include <string.h>

static void take_field(struct sse *sse, const struct line *line)
{
    size_t skip = strlen("data:");
    if (line->length < skip || memcmp(line->text, "data:", skip) != 0)
        return;
    skip += line->length > skip && line->text[skip] == ' ';
    if (sse->data.length)
        buf_add_char(&sse->data, '\n');
    buf_add(&sse->data, line->text + skip, line->length - skip);
}

int sse_next(struct sse *sse, struct line *data)
{
    if (sse->returned)
        buf_free(&sse->data);
    sse->returned = false;
    for (struct line line; lines_next(&sse->lines, &line);) {
        take_field(sse, &line);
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
