#include "base/buf.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

/* An emptied buffer gives back a block larger than this. */
#define KEEP_CAPACITY (256 * KIB)

/* Returns where the next `extra` bytes go. */
static char *reserve(struct buf *buf, size_t extra)
{
    size_t needed = buf->length + extra + 1;
    /* Moving no more than was consumed keeps the total cost linear. */
    if (buf->block && buf->start + needed > buf->capacity && buf->start >= buf->length) {
        memmove(buf->block, buf->block + buf->start, buf->length);
        buf->start = 0;
    }
    needed += buf->start;
    if (!buf->block || needed > buf->capacity) {
        size_t doubled = buf->capacity ? buf->capacity * 2 : 128;
        buf->capacity = needed > doubled ? needed : doubled;
        buf->block = mem_resize(buf->block, buf->capacity, 1);
    }
    return buf->block + buf->start + buf->length;
}

static void set_length(struct buf *buf, size_t length)
{
    buf->length = length;
    if (buf->block)
        buf->block[buf->start + length] = '\0';
}

const char *buf_text(const struct buf *buf)
{
    return buf->block ? buf->block + buf->start : "";
}

void buf_add(struct buf *buf, const void *data, size_t length)
{
    if (length == 0)
        return;
    memcpy(reserve(buf, length), data, length);
    set_length(buf, buf->length + length);
}

void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char c)
{
    buf_add(buf, &c, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *text = mem_vprintf(format, args);
    va_end(args);
    buf_add_text(buf, text);
}

void buf_add_tail(struct buf *buf, const void *data, size_t length, size_t keep)
{
    size_t skip = length > keep ? length - keep : 0;
    buf_add(buf, (const char *)data + skip, length - skip);
    if (buf->length > keep)
        buf_consume(buf, buf->length - keep);
}

void buf_consume(struct buf *buf, size_t length)
{
    if (length < buf->length) {
        buf->start += length;
        buf->length -= length;
    } else if (buf->capacity > KEEP_CAPACITY) {
        buf_free(buf);
    } else {
        buf->start = 0;
        set_length(buf, 0);
    }
}

void buf_truncate(struct buf *buf, size_t length)
{
    if (length < buf->length)
        set_length(buf, length);
}

void buf_trim(struct buf *buf)
{
    size_t length = buf->length;
    while (length && isspace((unsigned char)buf_text(buf)[length - 1]))
        length--;
    set_length(buf, length);
}

ssize_t buf_read(struct buf *buf, int fd, size_t most)
{
    char *space = reserve(buf, most);
    ssize_t count;
    do
        count = read(fd, space, most);
    while (count < 0 && errno == EINTR);
    set_length(buf, buf->length + (count > 0 ? (size_t)count : 0));
    return count < 0 ? -errno : count;
}

ssize_t buf_write(struct buf *buf, int fd)
{
    ssize_t count;
    do
        count = write(fd, buf_text(buf), buf->length);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return -errno;
    buf_consume(buf, (size_t)count);
    return count;
}

char *buf_take(struct buf *buf)
{
    char *text =
        buf->block && !buf->start ? TAKE(buf->block) : mem_copy(buf_text(buf), buf->length);
    buf_free(buf);
    return text;
}

void buf_free(struct buf *buf)
{
    free(buf->block);
    *buf = (struct buf){0};
}
