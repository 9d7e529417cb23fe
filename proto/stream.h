/* A descriptor on the event loop, with buffered writes that never block.
 *
 * It reads into a buffer of the owner's and leaves the framing to the owner. Callbacks are made
 * only from the loop, never from inside a stream_*() call, and the owner may free the stream in
 * any of them. (libevent's bufferevents read 4 KB at a time, which is three times slower.) */
#pragma once

#include "proto/json.h"

struct event_base;
struct stream;

struct stream_handlers {
    /* More has been appended to the input buffer. */
    void (*received)(void *context);
    /* Optional: output that had to wait has all been written. */
    void (*drained)(void *context);
    /* The other side is gone. Later writes are dropped. */
    void (*closed)(void *context);
    /* Optional, in place of `closed` for a clean end of input: writing may go on. */
    void (*ended)(void *context);
};

/* Takes over `fd` and makes it non-blocking. `input` must outlive the stream. */
struct stream *stream_new(struct event_base *loop, int fd, struct buf *input,
                          const struct stream_handlers *handlers, void *context);
void stream_free(struct stream *stream);

/* It stays the stream's. */
int stream_fd(const struct stream *stream);

/* Append to this, then call stream_flush(). */
struct buf *stream_output(struct stream *stream);
void stream_flush(struct stream *stream);
/* Writes `message` as one line, and frees it. */
void stream_send(struct stream *stream, struct json *message);
/* Bytes not yet written. The owner bounds them, by pausing whatever produces them. */
size_t stream_backlog(const struct stream *stream);
/* Stops reading, or starts again; then `received` is called before anything new is read. */
void stream_pause(struct stream *stream, bool paused);
