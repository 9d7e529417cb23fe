/* HTTP requests from the event loop, on libcurl, with connections kept between them.
 *
 * Only http and https are spoken, and redirects are not followed. No handler is called from inside
 * an http_*() call, and a handler may start or cancel any transfer. With no transfer under way,
 * nothing is left on the loop. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/strv.h"

struct event_base;
struct http;
struct http_transfer;

/* Those that the daemon itself answers with. */
enum http_status {
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_BAD_GATEWAY = 502,
};

struct http_request {
    const char *method;
    const char *url;
    const struct strv *headers; /* each "Name: value" */
    const char *body;           /* NULL for none */
    size_t length;
    bool compressed; /* the response may be, and is then expanded */
    double timeout;  /* seconds for the whole transfer; 0 is none */
    /* It is someone else's. Its path is sent as it is, over HTTP/1.1, where a pause holds the
     * server back. A response is asked for uncompressed, and expanded if it is not. */
    bool is_relayed;
    bool has_upload;       /* its body comes by http_write() */
    int64_t upload_length; /* negative if it is not known */
};

struct http_handlers {
    /* Optional: the head of the final response has come. */
    void (*head)(void *context);
    /* For an upload: all that http_write() was given has been sent. */
    void (*written)(void *context);
    /* Optional: the next piece of the body. The owner bounds what it keeps. */
    void (*data)(void *context, const char *data, size_t length);
    /* `failure` is NULL if a whole response came, whatever its status. The transfer is freed when
     * this returns. */
    void (*done)(void *context, const char *failure);
};

struct http *http_new(struct event_base *loop);
/* No transfer is left. */
void http_free(struct http *http);

/* Everything in `request` is copied. */
struct http_transfer *http_start(struct http *http, const struct http_request *request,
                                 const struct http_handlers *handlers, void *context,
                                 struct error *err);
/* Frees it, and no handler is called again. NULL is allowed. Not for use in its own `done`. */
void http_cancel(struct http_transfer *transfer);

/* Adds to the upload, and returns how much of it has yet to be sent. */
size_t http_write(struct http_transfer *transfer, const char *data, size_t length, bool is_last);
/* Stops or resumes reading the response. What was already read is still handed over. */
void http_pause(struct http_transfer *transfer, bool paused);

/* The address that was connected to, or NULL. */
const char *http_address(const struct http_transfer *transfer);
/* The response's status line and headers. */
const struct strv *http_head(const struct http_transfer *transfer);
/* 0 until the response has begun. */
int http_status(const struct http_transfer *transfer);
/* A header of the response, or NULL. */
const char *http_header(const struct http_transfer *transfer, const char *name);
