#include "daemon/net/service_exchange.h"

#include <sys/socket.h>

#include "daemon/net/http_field.h"
#include "daemon/net/service_response.h"
#include "daemon/net/service_target.h"
#include "proto/stream.h"

#define BACKLOG_MAX (256 * KIB) /* in each direction */

struct service_exchange {
    enum {
        READING_HEAD,
        AWAITING_OWNER,
        SENT,
        RESPONDING,
        OVER,
    } state;
    int fd; /* the stream's */
    struct stream *stream;
    struct buf input;
    bool input_ended;
    struct service_request request;
    struct service_response *response;
    struct http_transfer *transfer;
    const struct service_exchange_handlers *handlers;
    void *context;
};

static void on_drained(void *context)
{
    struct service_exchange *exchange = context;
    if (exchange->state == OVER)
        shutdown(exchange->fd, SHUT_WR);
    else if (exchange->transfer)
        http_pause(exchange->transfer, false);
}

static void flush(struct service_exchange *exchange)
{
    stream_flush(exchange->stream);
    if (!stream_backlog(exchange->stream))
        on_drained(exchange);
    else if (exchange->transfer && stream_backlog(exchange->stream) >= BACKLOG_MAX)
        http_pause(exchange->transfer, true);
}

/* What the client still sends is read and dropped. */
static void conclude(struct service_exchange *exchange)
{
    http_cancel(TAKE(exchange->transfer));
    exchange->state = OVER;
    stream_pause(exchange->stream, false);
    flush(exchange);
}

void service_exchange_refuse(struct service_exchange *exchange, int status, const char *words)
{
    if (exchange->state < RESPONDING)
        service_response_refuse(stream_output(exchange->stream), status, words);
    if (exchange->state != OVER)
        conclude(exchange);
}

static void fail(struct service_exchange *exchange, int status, const char *words)
{
    exchange->handlers->finished(exchange->context, words);
    service_exchange_refuse(exchange, status, words);
}

static void read_head(struct service_exchange *exchange)
{
    struct service_request *request = &exchange->request;
    struct error err;
    int result = service_request_read_head(request, &exchange->input, &err);
    if (result == 0) {
        if (exchange->input_ended)
            conclude(exchange);
        return;
    }
    exchange->state = AWAITING_OWNER;
    stream_pause(exchange->stream, true);
    autofree char *plain = result > 0 ? service_target_plain(request->target) : NULL;
    autofree char *summary =
        request->method ? mem_printf("%s %s", request->method, plain ? plain : request->target)
                        : mem_strdup("");
    exchange->handlers->requested(exchange->context, summary, result < 0 ? err.text : NULL);
}

static void read_body(struct service_exchange *exchange)
{
    autobuf struct buf body = {0};
    struct error err;
    int result = service_request_read_body(&exchange->request, &exchange->input, &body, &err);
    if (result < 0 || (result == 0 && exchange->input_ended)) {
        fail(exchange, HTTP_BAD_REQUEST, result < 0 ? err.text : "the request's body is cut short");
        return;
    }
    if (result > 0)
        buf_free(&exchange->input);
    size_t unsent = http_write(exchange->transfer, buf_text(&body), body.length, result > 0);
    stream_pause(exchange->stream, unsent >= BACKLOG_MAX);
}

static void on_received(void *context)
{
    struct service_exchange *exchange = context;
    if (exchange->state == READING_HEAD)
        read_head(exchange);
    else if (exchange->transfer)
        read_body(exchange);
    else if (exchange->state == OVER)
        buf_free(&exchange->input);
}

static void on_ended(void *context)
{
    struct service_exchange *exchange = context;
    exchange->input_ended = true;
    on_received(exchange);
}

static void on_head(void *context)
{
    struct service_exchange *exchange = context;
    int status = http_status(exchange->transfer);
    exchange->handlers->answered(exchange->context, status, http_address(exchange->transfer));
    if (!service_response_begin(exchange->response, status, http_head(exchange->transfer))) {
        fail(exchange, HTTP_BAD_GATEWAY, "the service's response has an unknown Transfer-Encoding");
        return;
    }
    exchange->state = RESPONDING;
    flush(exchange);
}

static void on_data(void *context, const char *data, size_t length)
{
    struct service_exchange *exchange = context;
    if (exchange->state != RESPONDING) {
        fail(exchange, HTTP_BAD_GATEWAY, "the service's response has no valid head");
        return;
    }
    service_response_add(exchange->response, data, length);
    flush(exchange);
}

static void on_written(void *context)
{
    struct service_exchange *exchange = context;
    stream_pause(exchange->stream, false);
}

static void on_done(void *context, const char *failure)
{
    struct service_exchange *exchange = context;
    if (!failure && exchange->state != RESPONDING)
        failure = "its response has no valid head";
    autofree char *why = failure ? service_response_masked(exchange->response, failure) : NULL;
    autofree char *words = why ? mem_printf("the request to the service failed: %s", why) : NULL;
    exchange->handlers->finished(exchange->context, words);
    exchange->transfer = NULL;
    if (words) {
        service_exchange_refuse(exchange, HTTP_BAD_GATEWAY, words);
    } else {
        service_response_end(exchange->response);
        conclude(exchange);
    }
}

/* libcurl takes "Name:" to mean no such header, and "Name;" an empty one. */
static void add_header(struct strv *headers, const char *line)
{
    if (*http_field_value(line))
        STRV_ADD(headers, line);
    else
        strv_printf(headers, "%.*s;", (int)http_field_name_length(line), line);
}

static bool is_set_by(const struct service *service, const char *line)
{
    STRV_FOREACH (header, &service->headers)
        if (http_field_same_name(header, line))
            return true;
    return false;
}

void service_exchange_send(struct service_exchange *exchange, struct http *http,
                           const struct service *service)
{
    static const struct http_handlers handlers = {
        .head = on_head, .data = on_data, .written = on_written, .done = on_done};
    const struct service_request *request = &exchange->request;
    autofree char *url = mem_printf("%s%s%s", service->origin, service->path, request->target);
    autostrv struct strv headers = {0};
    STRV_FOREACH (line, &request->headers)
        if (!is_set_by(service, line))
            add_header(&headers, line);
    STRV_FOREACH (line, &service->headers)
        add_header(&headers, line);

    struct http_request outgoing = {request->method,
                                    url,
                                    &headers,
                                    .is_relayed = true,
                                    .has_upload = request->has_body,
                                    .upload_length = request->length};
    struct error err;
    exchange->state = SENT;
    exchange->response = service_response_new(service, request, stream_output(exchange->stream));
    exchange->transfer = http_start(http, &outgoing, &handlers, exchange, &err);
    if (!exchange->transfer) {
        fail(exchange, HTTP_BAD_GATEWAY, err.text);
        return;
    }
    if (request->expects_continue) {
        buf_add_text(stream_output(exchange->stream), "HTTP/1.1 100 Continue\r\n\r\n");
        flush(exchange);
    }
    read_body(exchange);
}

struct service_exchange *service_exchange_new(struct event_base *loop, int fd,
                                              const struct service_exchange_handlers *handlers,
                                              void *context)
{
    static const struct stream_handlers stream_handlers = {
        .received = on_received, .drained = on_drained, .closed = on_ended, .ended = on_ended};
    struct service_exchange *exchange = mem_alloc(sizeof *exchange);
    *exchange = (struct service_exchange){.fd = fd, .handlers = handlers, .context = context};
    exchange->stream = stream_new(loop, fd, &exchange->input, &stream_handlers, exchange);
    return exchange;
}

void service_exchange_free(struct service_exchange *exchange)
{
    if (!exchange)
        return;
    http_cancel(exchange->transfer);
    service_response_free(exchange->response);
    service_request_free(&exchange->request);
    stream_free(exchange->stream);
    buf_free(&exchange->input);
    free(exchange);
}
