#include "daemon/net/service_response.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "daemon/net/http_field.h"
#include "daemon/net/mask.h"

#define OWN_MARK "X-Sandboxd-Proxy" /* as on the answers of the guest's proxy */
/* A cookie may be as good as the secret. The rest are not true of what code gets. */
#define DROPPED "accept-ranges alt-svc content-encoding set-cookie* " OWN_MARK

struct service_response {
    const struct service *service;
    const struct service_request *request;
    struct buf *out;
    struct mask *mask;
    bool is_chunked;
};

struct service_response *service_response_new(const struct service *service,
                                              const struct service_request *request,
                                              struct buf *out)
{
    struct service_response *response = mem_alloc(sizeof *response);
    *response = (struct service_response){service, request, out, mask_new(&service->secrets)};
    return response;
}

void service_response_free(struct service_response *response)
{
    if (!response)
        return;
    mask_free(response->mask);
    free(response);
}

char *service_response_masked(const struct service_response *response, const char *text)
{
    struct mask *mask = mask_new(&response->service->secrets);
    autobuf struct buf out = {0};
    mask_add(mask, &out, text, strlen(text));
    mask_end(mask, &out);
    mask_free(mask);
    return buf_take(&out);
}

static void add_line(struct service_response *response, const char *line)
{
    mask_add(response->mask, response->out, line, strlen(line));
    mask_end(response->mask, response->out);
    buf_add_text(response->out, "\r\n");
}

static void add_header(struct service_response *response, const char *line, const char *value)
{
    if (http_field_is(line, "location")) {
        autofree char *place =
            service_redirect(response->service, response->request->target, value);
        buf_add_text(response->out, place ? "Location: " : "");
        if (place)
            add_line(response, place);
    } else if (!http_field_is_of_connection(line) && !http_field_is(line, DROPPED)) {
        add_line(response, line);
    }
}

static void add_status(struct service_response *response, int status, const char *line)
{
    const char *code = strchr(line, ' ');
    const char *reason = code ? strchr(code + 1, ' ') : NULL;
    buf_printf(response->out, "HTTP/1.1 %03d ", status);
    add_line(response, reason && http_field_is_value(reason) ? reason + 1 : "");
}

bool service_response_begin(struct service_response *response, int status, const struct strv *lines)
{
    const char *length = NULL;
    bool is_recoded = false;
    STRV_FOREACH (line, lines) {
        const char *value = http_field_value(line);
        if (http_field_is(line, "transfer-encoding") &&
            (!value || strcasecmp(value, "chunked") != 0))
            return false;
        is_recoded |= http_field_is(line, "transfer-encoding content-encoding");
        if (value && http_field_is(line, "content-length"))
            length = value;
    }
    add_status(response, status, lines->count ? lines->items[0] : "");
    STRV_FOREACH (line, lines)
        if (http_field_value(line))
            add_header(response, line, http_field_value(line));

    bool has_body =
        !text_equal(response->request->method, "HEAD") && status != 204 && status != 304;
    if (length && !is_recoded) {
        buf_add_text(response->out, "Content-Length: ");
        add_line(response, length);
    } else if (has_body && response->request->takes_chunks) {
        buf_add_text(response->out, "Transfer-Encoding: chunked\r\n");
        response->is_chunked = true;
    }
    buf_add_text(response->out, "Connection: close\r\n\r\n");
    return true;
}

static void add_piece(struct service_response *response, const struct buf *piece)
{
    bool is_chunk = response->is_chunked && piece->length;
    if (is_chunk)
        buf_printf(response->out, "%zx\r\n", piece->length);
    buf_add(response->out, buf_text(piece), piece->length);
    if (is_chunk)
        buf_add_text(response->out, "\r\n");
}

void service_response_add(struct service_response *response, const char *data, size_t length)
{
    autobuf struct buf piece = {0};
    mask_add(response->mask, &piece, data, length);
    add_piece(response, &piece);
}

void service_response_end(struct service_response *response)
{
    autobuf struct buf piece = {0};
    mask_end(response->mask, &piece);
    add_piece(response, &piece);
    if (response->is_chunked)
        buf_add_text(response->out, "0\r\n\r\n");
}

/* Many clients show only the status line, so the words go there too. */
void service_response_refuse(struct buf *out, int status, const char *words)
{
    buf_printf(out, "HTTP/1.1 %d ", status);
    for (size_t i = 0; words[i] && i < KIB; i++)
        buf_add_char(out, (char)(words[i] >= ' ' && words[i] <= '~' ? words[i] : '?'));
    buf_printf(out,
               "\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n" OWN_MARK
               ": 1\r\nConnection: close\r\n\r\n%s\n",
               strlen(words) + 1, words);
}
