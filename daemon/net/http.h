/* HTTP requests from the event loop, on libcurl, with connections kept between them.
 *
 * Only http and https are spoken, and redirects are not followed. No handler is called from inside
 * an http_*() call, and a handler may start or cancel any transfer. With no transfer under way,
 * nothing is left on the loop. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

struct event_base;
struct http;
struct http_transfer;

struct http_request {
    const char *method;
    const char *url;
    const struct strv *headers; /* each "Name: value" */
    const char *body;           /* NULL for none */
    size_t length;
    bool compressed; /* the response may be, and is then expanded */
    double timeout;  /* seconds for the whole transfer; 0 is none */
};

struct http_handlers {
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

/* 0 until the response has begun. */
int http_status(const struct http_transfer *transfer);
/* A header of the response, or NULL. */
const char *http_header(const struct http_transfer *transfer, const char *name);
