/* Reads the one HTTP/1 request that code sends on a connection to a service. Nothing of its
 * framing is passed on: libcurl writes the request anew from what is read here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

#define SERVICE_REQUEST_HEAD_MAX (64 * KIB)
#define SERVICE_REQUEST_CHUNKED  (-1)

enum service_request_part {
    SERVICE_REQUEST_FIRST_LINE,
    SERVICE_REQUEST_HEADERS,
    SERVICE_REQUEST_CHUNK_SIZE,
    SERVICE_REQUEST_DATA,
    SERVICE_REQUEST_CHUNK_END,
    SERVICE_REQUEST_TRAILERS,
    SERVICE_REQUEST_END,
};

/* A zeroed one is ready to read. */
struct service_request {
    enum service_request_part next;
    char *method; /* these two are set once the first line has come, valid or not */
    char *target;
    struct strv headers; /* those that may be passed on */
    bool takes_chunks;   /* in the response */
    bool expects_continue;
    bool has_body;
    int64_t length; /* of the body, or SERVICE_REQUEST_CHUNKED */
    uint64_t left;  /* of the body or the chunk */
    size_t head_size;
};

void service_request_free(struct service_request *request);

/* Both consume `input`, and return 1 when their part is complete, 0 for more, or -EINVAL. */
int service_request_read_head(struct service_request *request, struct buf *input,
                              struct error *err);
int service_request_read_body(struct service_request *request, struct buf *input, struct buf *body,
                              struct error *err);
