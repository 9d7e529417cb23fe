/* Cuts a byte stream into lines in linear time and bounded memory.
 *
 * Append input to `pending`, then call lines_next() until it returns false. A zeroed struct with
 * `limit` set is ready for use. */
#pragma once

#include "proto/skim.h"

struct lines {
    size_t limit;
    struct buf pending;

    /* Private. */
    size_t searched; /* bytes of `pending` known to hold no newline */
    size_t returned; /* bytes of `pending` that the last line took */
    struct skim *overflow;
};

struct line {
    const char *text; /* without its line end, and not terminated */
    size_t length;
    /* Set, with `length` 0, for a line over the limit: all that was kept of it. */
    const struct skim *overflow;
};

/* The line is valid until the next call or append. Blank lines are returned too. */
bool lines_next(struct lines *lines, struct line *line);
bool lines_is_blank(const struct line *line);
/* Skims a line that cannot be parsed, for its id and method. `room` is a zeroed struct that it may
 * use. */
const struct skim *lines_skim(const struct line *line, struct skim *room);
void lines_free(struct lines *lines);
