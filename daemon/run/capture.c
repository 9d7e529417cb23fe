#include "daemon/run/capture.h"

#include <inttypes.h>

#include "base/utf8.h"

void capture_add(struct capture *capture, size_t cap, const char *data, size_t length)
{
    size_t room = cap - capture->head.length;
    size_t first = length < room ? length : room;
    buf_add(&capture->head, data, first);
    buf_add_tail(&capture->tail, data + first, length - first, cap / 2);
    capture->total += length;
}

struct excerpt capture_excerpt(const struct capture *capture, size_t budget)
{
    struct excerpt excerpt = {.head_length = capture->head.length, .total = capture->total};
    buf_add(&excerpt.text, buf_text(&capture->head), capture->head.length);
    if (capture->total <= budget)
        return excerpt;

    /* If anything is missing between the two, the tail alone is long enough for the end. */
    autobuf struct buf kept = excerpt.text;
    excerpt.text = (struct buf){0};
    buf_add(&kept, buf_text(&capture->tail), capture->tail.length);
    const char *text = buf_text(&kept);
    size_t head_end = excerpt.head_length = utf8_floor(text, kept.length, budget / 2);
    size_t tail_start = utf8_ceiling(text, kept.length, kept.length - budget / 2);
    excerpt.tail_length = kept.length - tail_start;

    buf_add(&excerpt.text, text, head_end);
    buf_printf(&excerpt.text, "%s[... %" PRIu64 " bytes left out ...]\n",
               head_end && text[head_end - 1] != '\n' ? "\n" : "",
               capture->total - head_end - excerpt.tail_length);
    buf_add(&excerpt.text, text + tail_start, excerpt.tail_length);
    return excerpt;
}

size_t excerpt_position(const struct excerpt *excerpt, uint64_t offset)
{
    const struct buf *text = &excerpt->text;
    uint64_t to_end = excerpt->total - offset;
    size_t after = to_end < excerpt->tail_length ? (size_t)to_end : excerpt->tail_length;
    size_t position = offset <= excerpt->head_length ? (size_t)offset : text->length - after;
    return utf8_ceiling(buf_text(text), text->length, position);
}

size_t capture_share(size_t cap, const struct capture *other)
{
    return other->total < cap / 2 ? cap - (size_t)other->total : cap / 2;
}

void capture_free(struct capture *capture)
{
    buf_free(&capture->head);
    buf_free(&capture->tail);
}
