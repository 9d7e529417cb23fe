/* One output stream of a call, kept in bounded memory: its start, its end, and its length. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct capture {
    struct buf head;
    struct buf tail; /* the last of what came after `head` was full */
    uint64_t total;
};

/* The part of a stream that a result shows. Its bytes may not be valid UTF-8. */
struct excerpt {
    struct buf text;
    size_t head_length;
    size_t tail_length; /* 0 if nothing is omitted */
    uint64_t total;
};

void capture_add(struct capture *capture, size_t cap, const char *data, size_t length);
/* Past `budget` bytes, which is at most the cap, the middle is replaced by the number of bytes
 * omitted. The caller frees the text. */
struct excerpt capture_excerpt(const struct capture *capture, size_t budget);
/* Where an offset of the stream is in the excerpt's text; never inside a character. */
size_t excerpt_position(const struct excerpt *excerpt, uint64_t offset);
/* How much of `cap` goes to one of two streams: half, and whatever the other does not need. */
size_t capture_share(size_t cap, const struct capture *other);
void capture_free(struct capture *capture);
