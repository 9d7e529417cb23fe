#include "daemon/capture.h"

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

void capture_write(const struct capture *capture, size_t budget, struct buf *out)
{
    if (capture->total <= budget) {
        utf8_add_repaired(out, buf_text(&capture->head), capture->head.length);
        return;
    }
    /* If anything is missing between the two, the tail alone is long enough for the end. */
    autobuf struct buf kept = {0};
    buf_add(&kept, buf_text(&capture->head), capture->head.length);
    buf_add(&kept, buf_text(&capture->tail), capture->tail.length);
    const char *text = buf_text(&kept);
    size_t head_end = utf8_floor(text, kept.length, budget / 2);
    size_t tail_start = utf8_ceiling(text, kept.length, kept.length - budget / 2);

    utf8_add_repaired(out, text, head_end);
    buf_printf(out, "%s[... %" PRIu64 " bytes left out ...]\n",
               head_end && text[head_end - 1] != '\n' ? "\n" : "",
               capture->total - head_end - (kept.length - tail_start));
    utf8_add_repaired(out, text + tail_start, kept.length - tail_start);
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
