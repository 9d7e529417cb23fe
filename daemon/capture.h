/* One output stream of a call, kept in bounded memory: its start, its end, and its length. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct capture {
    struct buf head;
    struct buf tail; /* the last of what came after `head` was full */
    uint64_t total;
};

void capture_add(struct capture *capture, size_t cap, const char *data, size_t length);
/* Appends it as valid UTF-8. Past `budget` bytes, which is at most the cap, the middle gives way
 * to a line that counts what was left out. */
void capture_write(const struct capture *capture, size_t budget, struct buf *out);
/* How much of `cap` goes to one of two streams: half, and whatever the other does not need. */
size_t capture_share(size_t cap, const struct capture *other);
void capture_free(struct capture *capture);
