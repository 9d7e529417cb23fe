#include "daemon/net/service_request.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "daemon/net/http_field.h"
#include "daemon/net/service_target.h"

#define LINE_SIZE_MAX (16 * KIB)
#define HEADERS_MAX   200
#define METHOD_MAX    20
#define DIGITS_MAX    15

/* With these, a server may act on another host, path or method than the request's. */
#define OVERRIDES                                                                                  \
    "destination forwarded x-forwarded* x-host x-http-destinationurl x-http-host* "                \
    "x-http-method* x-method* x-original* x-override* x-real-ip x-rewrite* x-envoy* "              \
    "x-middleware* max-forwards"
/* With these, a secret could come back in pieces, or in a form that is not recognised. */
#define RESHAPERS                                                                                  \
    "accept-charset accept-encoding a-im if-range range request-range x-range x-ms-range"

void service_request_free(struct service_request *request)
{
    free(request->method);
    free(request->target);
    strv_free(&request->headers);
}

/* Returns 1 with a line, which has lost its end, 0 for more, or -EINVAL. */
static int take_line(struct buf *input, char **line, struct error *err)
{
    const char *text = buf_text(input);
    const char *end = memchr(text, '\n', input->length);
    size_t length = end ? (size_t)(end - text) : input->length;
    if (length > LINE_SIZE_MAX)
        return error_set(err, EINVAL, "a line of the request is longer than 16 KiB");
    if (!end)
        return 0;
    size_t kept = length - (length && end[-1] == '\r');
    *line = mem_copy(text, kept);
    buf_consume(input, length + 1);
    if (strlen(*line) != kept || !http_field_is_value(*line))
        return error_set(err, EINVAL, "a line of the request has a control character");
    return 1;
}

static int read_first_line(struct service_request *request, const char *line, struct error *err)
{
    const char *first = strchr(line, ' ');
    const char *last = strrchr(line, ' ');
    if (first == last || !text_is_among(last + 1, " HTTP/1.0 HTTP/1.1 "))
        return error_set(err, EINVAL, "the request is not plain HTTP/1.1");
    request->method = mem_copy(line, (size_t)(first - line));
    request->target = mem_copy(first + 1, (size_t)(last - first - 1));
    request->takes_chunks = text_equal(last + 1, "HTTP/1.1");
    request->next = SERVICE_REQUEST_HEADERS;
    size_t letters = strspn(request->method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (!letters || letters > METHOD_MAX || request->method[letters])
        return error_set(err, EINVAL, "the method must be a word in capitals");
    if (text_is_among(request->method, " CONNECT TRACE TRACK "))
        return error_set(err, EINVAL, "%s is never sent to a service", request->method);
    return service_target_check(request->target, err);
}

static int read_framing(struct service_request *request, const char *line, const char *value,
                        struct error *err)
{
    size_t digits = strspn(value, "0123456789");
    bool is_length = http_field_is(line, "content-length");
    bool is_valid = is_length ? digits && digits <= DIGITS_MAX && !value[digits]
                              : request->takes_chunks && strcasecmp(value, "chunked") == 0;
    if (request->has_body || !is_valid)
        return error_set(err, EINVAL,
                         "a body needs one Content-Length, or else Transfer-Encoding: chunked");
    request->has_body = true;
    request->length = is_length ? strtoll(value, NULL, 10) : SERVICE_REQUEST_CHUNKED;
    return 0;
}

static int read_header(struct service_request *request, char *line, struct error *err)
{
    for (size_t end = strlen(line); end && strchr(" \t", line[end - 1]);)
        line[--end] = '\0';
    const char *value = http_field_value(line);
    if (!value)
        return error_set(err, EINVAL, "a header is not \"Name: value\" on one line");
    if (request->headers.count == HEADERS_MAX)
        return error_set(err, EINVAL, "the request has too many headers");
    if (http_field_is(line, "content-length transfer-encoding"))
        return read_framing(request, line, value, err);
    request->expects_continue |= request->takes_chunks && http_field_is(line, "expect");
    if (!http_field_is_of_connection(line) && !http_field_is(line, OVERRIDES " " RESHAPERS))
        STRV_ADD(&request->headers, line);
    return 0;
}

static void begin_body(struct service_request *request)
{
    if (request->length == SERVICE_REQUEST_CHUNKED) {
        request->next = SERVICE_REQUEST_CHUNK_SIZE;
        return;
    }
    request->left = (uint64_t)request->length;
    request->next = request->left ? SERVICE_REQUEST_DATA : SERVICE_REQUEST_END;
}

int service_request_read_head(struct service_request *request, struct buf *input, struct error *err)
{
    while (request->next <= SERVICE_REQUEST_HEADERS) {
        autofree char *line = NULL;
        int result = take_line(input, &line, err);
        if (result <= 0)
            return result;
        request->head_size += strlen(line);
        if (request->head_size > SERVICE_REQUEST_HEAD_MAX)
            result = error_set(err, EINVAL, "the request's head is longer than 64 KiB");
        else if (request->next == SERVICE_REQUEST_FIRST_LINE)
            result = read_first_line(request, line, err);
        else if (*line)
            result = read_header(request, line, err);
        else
            begin_body(request);
        if (result < 0)
            return result;
    }
    return 1;
}

static int read_chunk_line(struct service_request *request, const char *line, struct error *err)
{
    size_t digits = strspn(line, "0123456789abcdefABCDEF");
    if (request->next == SERVICE_REQUEST_TRAILERS) {
        request->next = *line ? SERVICE_REQUEST_TRAILERS : SERVICE_REQUEST_END;
    } else if (request->next == SERVICE_REQUEST_CHUNK_END && !*line) {
        request->next = SERVICE_REQUEST_CHUNK_SIZE;
    } else if (request->next == SERVICE_REQUEST_CHUNK_SIZE && digits && digits <= DIGITS_MAX &&
               strchr("; ", line[digits])) {
        request->left = strtoull(line, NULL, 16);
        request->next = request->left ? SERVICE_REQUEST_DATA : SERVICE_REQUEST_TRAILERS;
    } else {
        return error_set(err, EINVAL, "the body's chunks are malformed");
    }
    return 0;
}

static void read_data(struct service_request *request, struct buf *input, struct buf *body)
{
    size_t length = input->length < request->left ? input->length : (size_t)request->left;
    buf_add(body, buf_text(input), length);
    buf_consume(input, length);
    request->left -= length;
    if (!request->left)
        request->next = request->length == SERVICE_REQUEST_CHUNKED ? SERVICE_REQUEST_CHUNK_END
                                                                   : SERVICE_REQUEST_END;
}

int service_request_read_body(struct service_request *request, struct buf *input, struct buf *body,
                              struct error *err)
{
    while (request->next != SERVICE_REQUEST_END && input->length) {
        if (request->next == SERVICE_REQUEST_DATA) {
            read_data(request, input, body);
            continue;
        }
        autofree char *line = NULL;
        int result = take_line(input, &line, err);
        if (result < 0 || !line || (result = read_chunk_line(request, line, err)) < 0)
            return result;
    }
    return request->next == SERVICE_REQUEST_END;
}
