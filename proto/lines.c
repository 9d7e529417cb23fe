#include "proto/lines.h"

#include <ctype.h>
#include <string.h>

static void overflow(struct lines *lines, size_t length)
{
    if (!lines->overflow)
        lines->overflow = mem_alloc(sizeof *lines->overflow);
    skim_feed(lines->overflow, buf_text(&lines->pending), length);
}

bool lines_next(struct lines *lines, struct line *line)
{
    if (lines->returned) {
        buf_consume(&lines->pending, lines->returned);
        lines->returned = 0;
        free(TAKE(lines->overflow));
    }

    const char *text = buf_text(&lines->pending);
    size_t held = lines->pending.length;
    const char *newline = memchr(text + lines->searched, '\n', held - lines->searched);
    if (!newline) {
        if (lines->overflow || held > lines->limit + 1) { /* the last byte may be a CR */
            overflow(lines, held);
            buf_consume(&lines->pending, held);
        }
        lines->searched = lines->pending.length;
        return false;
    }

    size_t length = (size_t)(newline - text);
    lines->searched = 0;
    lines->returned = length + 1;
    if (length && text[length - 1] == '\r')
        length--;
    if (lines->overflow || length > lines->limit)
        overflow(lines, length);
    *line = (struct line){text, lines->overflow ? 0 : length, lines->overflow};
    return true;
}

bool lines_is_blank(const struct line *line)
{
    for (size_t i = 0; i < line->length; i++)
        if (!isspace((unsigned char)line->text[i]))
            return false;
    return !line->overflow;
}

const struct skim *lines_skim(const struct line *line, struct skim *room)
{
    if (line->overflow)
        return line->overflow;
    skim_feed(room, line->text, line->length);
    return room;
}

void lines_free(struct lines *lines)
{
    buf_free(&lines->pending);
    free(lines->overflow);
    *lines = (struct lines){.limit = lines->limit};
}
