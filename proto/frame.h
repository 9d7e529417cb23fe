/* The frames that the daemon and a guest exchange. docs/architecture.md describes each of them, and
 * pool/guest/common/frames.py is the other end. */
#pragma once

#include "proto/json.h"

#define FRAME_HEADER_SIZE 9
#define FRAME_PAYLOAD_MAX (20 * MIB) /* a JSON-RPC message, with room for its wrapping */

enum frame_type {
    /* To the guest. */
    FRAME_SETUP = 1,
    FRAME_START = 2,
    FRAME_STOP = 3,
    FRAME_ANSWER = 4,
    FRAME_BODY = 5,
    FRAME_INBOUND = 6,
    FRAME_STDIN = 7,
    FRAME_WARM = 8,
    FRAME_CONTROL = 9,
    FRAME_ZYGOTE = 10,
    /* From the guest. */
    FRAME_READY = 16,
    FRAME_STDOUT = 17,
    FRAME_STDERR = 18,
    FRAME_USAGE = 19,
    FRAME_REQUEST = 20,
    FRAME_REPORT = 21,
    FRAME_DONE = 22,
    FRAME_OUTBOUND = 23,
    FRAME_WANT_STDIN = 24,
    FRAME_EVENT = 25,
    FRAME_LEFT = 26,
    /* From boot.py, before READY. Their payloads are raw bytes. */
    FRAME_VERSION = 32,
    FRAME_BYTECODE = 33,
};

struct frame {
    enum frame_type type;
    uint32_t call; /* 0 when it is about the sandbox itself */
    const char *payload;
    size_t length;
};

/* Looks at the front of `input`. Returns 1 for a whole frame, which points into `input` and takes
 * up FRAME_HEADER_SIZE + length of it; 0 if more is needed; -EMSGSIZE for an oversized one. */
int frame_peek(const struct buf *input, struct frame *frame);
/* Appends a frame whose payload is `message`, a newline, and then `body` as raw bytes. */
void frame_add(struct buf *out, enum frame_type type, uint32_t call, const struct json *message,
               const void *body, size_t body_length);
/* The JSON object that the payload starts with, or NULL if it has none. */
struct json *frame_message(const struct frame *frame);
/* The raw bytes that follow that object. */
const char *frame_body(const struct frame *frame, size_t *length);
