#include "proto/frame.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

static uint32_t read_u32(const char *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

static void add_u32(struct buf *out, size_t value)
{
    uint32_t bytes = htole32((uint32_t)value);
    buf_add(out, &bytes, sizeof bytes);
}

int frame_peek(const struct buf *input, struct frame *frame)
{
    if (input->length < FRAME_HEADER_SIZE)
        return 0;
    const char *header = buf_text(input);
    size_t length = read_u32(header);
    if (length > FRAME_PAYLOAD_MAX)
        return -EMSGSIZE;
    if (input->length < FRAME_HEADER_SIZE + length)
        return 0;
    *frame = (struct frame){(unsigned char)header[4], read_u32(header + 5),
                            header + FRAME_HEADER_SIZE, length};
    return 1;
}

void frame_add(struct buf *out, enum frame_type type, uint32_t call, const struct json *message,
               const void *body, size_t body_length)
{
    autobuf struct buf head = {0};
    json_write(&head, message);
    buf_add_char(&head, '\n');

    add_u32(out, head.length + body_length);
    buf_add_char(out, (char)type);
    add_u32(out, call);
    buf_add(out, buf_text(&head), head.length);
    buf_add(out, body, body_length);
}

struct json *frame_message(const struct frame *frame)
{
    const char *newline = memchr(frame->payload, '\n', frame->length);
    size_t length = newline ? (size_t)(newline - frame->payload) : frame->length;
    autojson struct json *message = NULL;
    json_parse(frame->payload, length, &message, NULL);
    return json_type(message) == JSON_OBJECT ? TAKE(message) : NULL;
}

const char *frame_body(const struct frame *frame, size_t *length)
{
    const char *end = frame->payload + frame->length;
    const char *newline = memchr(frame->payload, '\n', frame->length);
    const char *body = newline ? newline + 1 : end;
    *length = (size_t)(end - body);
    return body;
}
