#include "client/diff/display.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"

#define LONG_LINE (64 * KIB) /* is printed in parts */

enum line_kind display_kind_of(const char *line, enum line_kind previous)
{
    if (*line == '#')
        return LINE_COMMENT;
    if (*line == '@')
        return LINE_RANGE;
    if (*line == 'd' || previous == LINE_HEADER)
        return LINE_HEADER;
    return *line == '+' ? LINE_ADDED : *line == '-' ? LINE_REMOVED : LINE_CONTEXT;
}

const char *display_colour(const struct display *display, enum line_kind kind)
{
    static const char *const codes[] = {
        [LINE_CONTEXT] = "\033[0m", [LINE_HEADER] = "\033[1m",   [LINE_RANGE] = "\033[36m",
        [LINE_ADDED] = "\033[32m",  [LINE_REMOVED] = "\033[31m", [LINE_COMMENT] = "\033[33m",
    };
    return display->coloured ? codes[kind] : "";
}

static void print_part(struct display *display, size_t length, bool ends_line)
{
    const char *text = buf_text(&display->pending);
    if (!display->in_line)
        display->kind = display_kind_of(text, display->kind);
    autobuf struct buf inert = {0};
    text_add_inert(&inert, text, length, true);
    printf("%s%s%s%s", display_colour(display, display->kind), buf_text(&inert),
           display_colour(display, LINE_CONTEXT), ends_line ? "\n" : "");
    display->in_line = !ends_line;
    buf_consume(&display->pending, length + ends_line);
}

void display_print(struct display *display, const char *data, size_t length)
{
    struct buf *pending = &display->pending;
    buf_add(pending, data, length);
    for (const char *end; (end = memchr(buf_text(pending), '\n', pending->length));)
        print_part(display, (size_t)(end - buf_text(pending)), true);
    if (pending->length > LONG_LINE)
        print_part(display, utf8_floor(buf_text(pending), pending->length, pending->length - 1),
                   false);
}
