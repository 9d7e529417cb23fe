/* Reduces a stream to the text that a terminal would end up showing: redrawn lines in their last
 * state, and no escape sequences. It differs in that lines have no width, clearing the screen
 * erases nothing, and a line that only ends in CRLF keeps it. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* A zeroed struct is an empty terminal. The caller frees `text`. */
struct terminal {
    struct buf text; /* the part of the output that may still be redrawn */
    bool moved;      /* the cursor is at `line` and `column`; otherwise it is at the end */
    size_t line;     /* an offset in `text` */
    size_t column;   /* a character is one column, and a tab reaches the next tab stop */
    bool is_tty;     /* the stream is a real terminal's, so CRLF becomes LF */
    bool moved_up;   /* at any time */
    enum {
        TERMINAL_TEXT,
        TERMINAL_RETURN,   /* after a CR, which may be half of a CRLF */
        TERMINAL_ESCAPE,   /* after ESC */
        TERMINAL_SEQUENCE, /* after ESC [ */
        TERMINAL_STRING,   /* in a window title, a link's address or the like */
    } state;
    size_t parameter;
    size_t work; /* bytes examined for redraws; past a limit, the rest is kept as it comes */
};

enum terminal_release {
    TERMINAL_OLD,     /* what is too far back to be redrawn */
    TERMINAL_SETTLED, /* all but the lines that are being redrawn */
    TERMINAL_ALL,
};

/* Whether a terminal would only add the text to what it shows. */
bool terminal_is_plain(const char *data, size_t length);
void terminal_write(struct terminal *terminal, const char *data, size_t length);
/* How many bytes at the start of `text` to take out. */
size_t terminal_releasable(const struct terminal *terminal, enum terminal_release what);
void terminal_consume(struct terminal *terminal, size_t length);
