/* Frames: any bytes as a stream of them, and any bytes inside one. */
#include <errno.h>

#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"

static void note_frame(const struct frame *frame, struct buf *transcript)
{
    size_t length;
    const char *body = frame_body(frame, &length);
    autojson struct json *message = frame_message(frame);
    HOLDS(frame->length <= FRAME_PAYLOAD_MAX);
    HOLDS(body >= frame->payload && body + length == frame->payload + frame->length);
    HOLDS(!message || json_type(message) == JSON_OBJECT);
    frame_add(transcript, frame->type, frame->call, message, body, length);
}

static void read_frames(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    autobuf struct buf input = {0};
    int found = 0;
    for (size_t at = 0; at < size && found == 0; at += piece) {
        buf_add(&input, data + at, fuzz_piece(size, at, piece));
        for (struct frame frame; (found = frame_peek(&input, &frame)) > 0;) {
            HOLDS(FRAME_HEADER_SIZE + frame.length <= input.length);
            note_frame(&frame, transcript);
            buf_consume(&input, FRAME_HEADER_SIZE + frame.length);
        }
    }
    HOLDS(found == 0 || found == -EMSGSIZE);
    buf_printf(transcript, "%s %zu", found ? "refused" : "waiting", found ? 0 : input.length);
}

static void check_round_trip(const char *data, size_t size)
{
    autojson struct json *message = json_new_object();
    json_set(message, "text", json_new_bytes(data, size));
    uint32_t call = 0;
    memcpy(&call, data, fuzz_piece(size, 0, sizeof call));
    autobuf struct buf bytes = {0};
    frame_add(&bytes, FRAME_START, call, message, data, size);

    struct frame frame;
    HOLDS(frame_peek(&bytes, &frame) == 1 && FRAME_HEADER_SIZE + frame.length == bytes.length);
    size_t length;
    const char *body = frame_body(&frame, &length);
    autojson struct json *back = frame_message(&frame);
    HOLDS(frame.type == FRAME_START && frame.call == call && json_equal(back, message));
    HOLDS(length == size && memcmp(body, data, size) == 0);
}

void fuzz_frames(const char *data, size_t size)
{
    fuzz_check_pieces(read_frames, data, size);
    check_round_trip(data, size);
}
