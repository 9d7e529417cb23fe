#include "proto/lines.h"

#include <ctype.h>
#include <endian.h>
#include <stdint.h>
#include <string.h>

static void overflow(struct lines *lines, size_t length)
{
    if (!lines->overflow)
        lines->overflow = mem_alloc(sizeof *lines->overflow);
    skim_feed(lines->overflow, buf_text(&lines->pending), length);
}

/* SIZE_MAX if the pending bytes do not start with a whole header of a block. */
static size_t block_length(const struct lines *lines)
{
    uint32_t length;
    if (lines->pending.length < LINES_BLOCK_HEADER)
        return SIZE_MAX;
    memcpy(&length, buf_text(&lines->pending) + 1, sizeof length);
    return le32toh(length);
}

/* What claims to be a block over the limit is read as a line, which then fails to parse. */
static bool starts_with_block(const struct lines *lines)
{
    return lines->has_blocks && !lines->searched && !lines->overflow && lines->pending.length &&
           !*buf_text(&lines->pending) &&
           (lines->pending.length < LINES_BLOCK_HEADER || block_length(lines) <= lines->limit);
}

static bool next_block(struct lines *lines, struct line *line)
{
    size_t length = block_length(lines);
    if (length == SIZE_MAX || lines->pending.length < LINES_BLOCK_HEADER + length)
        return false;
    lines->returned = LINES_BLOCK_HEADER + length;
    *line = (struct line){buf_text(&lines->pending) + LINES_BLOCK_HEADER, length, NULL, true};
    return true;
}

void lines_begin_block(struct buf *out, size_t length)
{
    uint32_t bytes = htole32((uint32_t)length);
    buf_add_char(out, '\0');
    buf_add(out, &bytes, sizeof bytes);
}

bool lines_next(struct lines *lines, struct line *line)
{
    if (lines->returned) {
        buf_consume(&lines->pending, lines->returned);
        lines->returned = 0;
        free(TAKE(lines->overflow));
    }
    if (starts_with_block(lines))
        return next_block(lines, line);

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
    *line = (struct line){text, lines->overflow ? 0 : length, lines->overflow, false};
    return true;
}

bool lines_is_blank(const struct line *line)
{
    for (size_t i = 0; i < line->length; i++)
        if (!isspace((unsigned char)line->text[i]))
            return false;
    return !line->overflow && !line->is_block;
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
