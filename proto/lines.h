/* Cuts a byte stream into lines in linear time and bounded memory.
 *
 * Append input to `pending`, then call lines_next() until it returns false. A zeroed struct with
 * `limit` set is ready for use.
 *
 * Where both ends have agreed to it, a block of raw bytes may stand in the place of a line. Its
 * header is a zero byte and its length (32 bits, little-endian). */
#pragma once

#include "proto/skim.h"

#define LINES_BLOCK_HEADER 5

struct lines {
    size_t limit;
    bool has_blocks;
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
    bool is_block;
};

/* The line is valid until the next call or append. Blank lines are returned too. */
bool lines_next(struct lines *lines, struct line *line);
bool lines_is_blank(const struct line *line);
/* Skims a line that cannot be parsed, for its id and method. `room` is a zeroed struct that it may
 * use. */
const struct skim *lines_skim(const struct line *line, struct skim *room);
/* Appends the header of a block. The caller sends `length` bytes after it. */
void lines_begin_block(struct buf *out, size_t length);
void lines_free(struct lines *lines);
