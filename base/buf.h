/* A growable run of bytes that is appended to at the back and consumed from the front.
 *
 * A zeroed struct is an empty buffer. The bytes are always followed by a NUL, so buf_text() is a
 * C string when they hold none. Whoever appends a peer's data checks `length` against a limit. */
#pragma once

#include <sys/types.h>

#include "base/mem.h"

struct buf {
    char *block;
    size_t start; /* bytes already consumed */
    size_t length;
    size_t capacity;
};

#define autobuf CLEANUP(buf_free)

/* Never NULL. Valid until the next append. */
const char *buf_text(const struct buf *buf);
void buf_add(struct buf *buf, const void *data, size_t length);
void buf_add_text(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);
/* Appends, then drops from the front until at most `keep` bytes are left. */
void buf_add_tail(struct buf *buf, const void *data, size_t length, size_t keep);
void buf_consume(struct buf *buf, size_t length);
void buf_truncate(struct buf *buf, size_t length);
/* Drops white space from the end. */
void buf_trim(struct buf *buf);
/* One read(2) of at most `most` bytes, or one write(2). They return a count or -errno. */
ssize_t buf_read(struct buf *buf, int fd, size_t most);
ssize_t buf_write(struct buf *buf, int fd);
/* Hands the contents to the caller as a heap string, and leaves the buffer empty. */
char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);
