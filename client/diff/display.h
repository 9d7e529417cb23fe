/* A patch for people to read. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

enum line_kind {
    LINE_CONTEXT,
    LINE_HEADER,
    LINE_RANGE,
    LINE_ADDED,
    LINE_REMOVED,
    LINE_COMMENT
};

/* The kind of the line that starts at `line`, given that of the line before. */
enum line_kind display_kind_of(const char *line, enum line_kind previous);

/* A patch on its way to a terminal. */
struct display {
    bool coloured;
    struct buf pending; /* an unfinished line */
    bool in_line;       /* its start has been printed */
    enum line_kind kind;
};

/* Prints the next piece, with control characters escaped. The last piece ends with a newline. */
void display_print(struct display *display, const char *data, size_t length);
/* The terminal's code for a kind's colour; "" if the display has none. */
const char *display_colour(const struct display *display, enum line_kind kind);
