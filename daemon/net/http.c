#include "daemon/net/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <event2/event.h>
#include <string.h>
#include <strings.h>

#include "base/buf.h"
#include "base/list.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"

#define CONNECT_WAIT 20L /* seconds */
#define HEADERS_MAX  256
#define RECEIVED_MAX (32 * MIB) /* in one turn of the loop, which only compression can reach */

struct http {
    struct event_base *loop;
    CURLM *multi; /* NULL until the first transfer, since setting TLS up takes time */
    struct timer *timer;
    TAILQ_HEAD(, http_transfer) transfers;
};

struct http_transfer {
    TAILQ_ENTRY(http_transfer) link;
    struct http *http;
    CURL *easy;
    struct curl_slist *sent_headers;
    struct strv headers;
    /* libcurl is not re-entrant, so our handlers are called after it has returned. */
    struct buf received;
    bool has_head;
    bool head_is_news;
    bool written_is_news;
    bool finished;
    struct buf upload;
    bool upload_ended;
    bool upload_waits; /* libcurl found it empty */
    bool paused;
    CURLcode code;
    char failure[CURL_ERROR_SIZE];
    const struct http_handlers *handlers;
    void *context;
};

static struct http_transfer *next_to_notify(const struct http *http)
{
    LIST_EACH (struct http_transfer, transfer, &http->transfers)
        if (transfer->head_is_news || transfer->written_is_news || transfer->received.length ||
            transfer->finished)
            return transfer;
    return NULL;
}

static const char *advice(CURLcode code)
{
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return " (the certificate must name the URL's host, and come from an authority of the "
               "system's or in the daemon's SSL_CERT_FILE)";
    return code == CURLE_SSL_CACERT_BADFILE ? " (set the daemon's SSL_CERT_FILE to a PEM bundle)"
                                            : "";
}

static void notify_owner(struct http_transfer *transfer)
{
    if (transfer->written_is_news) {
        transfer->written_is_news = false;
        transfer->handlers->written(transfer->context);
        return;
    }
    if (transfer->head_is_news) {
        transfer->head_is_news = false;
        transfer->handlers->head(transfer->context);
        return;
    }
    autobuf struct buf data = transfer->received;
    transfer->received = (struct buf){0};
    if (data.length) {
        if (transfer->handlers->data)
            transfer->handlers->data(transfer->context, buf_text(&data), data.length);
        return;
    }
    const char *words = *transfer->failure ? transfer->failure : curl_easy_strerror(transfer->code);
    autofree char *failure =
        transfer->code == CURLE_OK ? NULL : mem_printf("%s%s", words, advice(transfer->code));
    transfer->handlers->done(transfer->context, failure);
    http_cancel(transfer);
}

static void act(struct http *http, curl_socket_t fd, int what)
{
    int count;
    curl_multi_socket_action(http->multi, fd, what, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(http->multi, &count));) {
        LIST_EACH (struct http_transfer, transfer, &http->transfers) {
            if (transfer->easy == message->easy_handle && message->msg == CURLMSG_DONE) {
                transfer->finished = true;
                transfer->code = message->data.result;
            }
        }
    }
    for (struct http_transfer *transfer; (transfer = next_to_notify(http));)
        notify_owner(transfer);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    act(context, fd,
        (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *context)
{
    act(context, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *watcher)
{
    struct http *http = context;
    if (watcher)
        event_free(watcher);
    if (what == CURL_POLL_REMOVE)
        return 0;
    int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event = event_new(http->loop, fd, (short)(events | EV_PERSIST), on_ready, http);
    event_add(event, NULL);
    curl_multi_assign(http->multi, fd, event);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    struct http *http = context;
    if (milliseconds < 0)
        timer_stop(http->timer);
    else
        timer_start(http->timer, (double)milliseconds / 1e3);
    return 0;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    if (transfer->received.length > RECEIVED_MAX)
        return 0;
    buf_add(&transfer->received, data, count);
    return count;
}

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    if (transfer->has_head) /* this is a trailer */
        return count;
    autobuf struct buf line = {0};
    buf_add(&line, data, count);
    buf_trim(&line);
    if (text_after(buf_text(&line), "HTTP/")) /* what came before was an interim response */
        strv_free(&transfer->headers);
    STRV_ADD(&transfer->headers, buf_text(&line));
    transfer->has_head = (*data == '\r' || *data == '\n') && http_status(transfer) >= 200;
    transfer->head_is_news = transfer->has_head && transfer->handlers->head;
    return transfer->headers.count <= HEADERS_MAX ? count : 0;
}

static size_t on_upload(char *data, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    struct buf *upload = &transfer->upload;
    transfer->upload_waits = !upload->length && !transfer->upload_ended;
    if (transfer->upload_waits)
        return CURL_READFUNC_PAUSE;
    size_t length = upload->length < count ? upload->length : count;
    memcpy(data, buf_text(upload), length);
    buf_consume(upload, length);
    transfer->written_is_news = !upload->length;
    return length;
}

struct http *http_new(struct event_base *loop)
{
    struct http *http = mem_alloc(sizeof *http);
    http->loop = loop;
    http->timer = timer_new(loop, on_timer, http);
    TAILQ_INIT(&http->transfers);
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    if (http->multi) {
        curl_multi_cleanup(http->multi);
        curl_global_cleanup();
    }
    timer_free(http->timer);
    free(http);
}

static bool prepare(struct http *http)
{
    if (http->multi)
        return true;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(http->multi = curl_multi_init()))
        return false;
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    return true;
}

static void configure(struct http_transfer *transfer)
{
    CURL *easy = transfer->easy;
    const char *unproxied = paths_variable(paths_variable("no_proxy") ? "no_proxy" : "NO_PROXY");
    autofree char *direct = mem_printf("%s,localhost,127.0.0.1,::1", unproxied ? unproxied : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, text_equal(unproxied, "*") ? "*" : direct);
    if (paths_variable("SSL_CERT_FILE"))
        curl_easy_setopt(easy, CURLOPT_CAINFO, paths_variable("SSL_CERT_FILE"));
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* a cancel does not wait for the resolver */
#else
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_WAIT);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "sandboxd/" VERSION);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->failure);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
}

static void describe_relayed(struct http_transfer *transfer, const struct http_request *request)
{
    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "identity");
    if (text_equal(request->method, "HEAD")) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (request->has_upload) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->upload_length);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_upload);
        curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    }
}

static void describe(struct http_transfer *transfer, const struct http_request *request)
{
    CURL *easy = transfer->easy;
    transfer->sent_headers = curl_slist_append(NULL, "Expect:"); /* it costs a round trip */
    if (request->headers)
        STRV_FOREACH (header, request->headers)
            transfer->sent_headers = curl_slist_append(transfer->sent_headers, header);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->sent_headers);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(request->timeout * 1e3));
    if (request->compressed)
        curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    if (request->is_relayed)
        describe_relayed(transfer, request);
    if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->length);
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body);
    }
}

struct http_transfer *http_start(struct http *http, const struct http_request *request,
                                 const struct http_handlers *handlers, void *context,
                                 struct error *err)
{
    CURL *easy = prepare(http) ? curl_easy_init() : NULL;
    if (!easy) {
        error_set(err, EIO, "libcurl cannot be set up");
        return NULL;
    }
    struct http_transfer *transfer = mem_alloc(sizeof *transfer);
    *transfer = (struct http_transfer){
        .http = http, .easy = easy, .handlers = handlers, .context = context};
    TAILQ_INSERT_TAIL(&http->transfers, transfer, link);
    configure(transfer);
    describe(transfer, request);
    CURLMcode code = curl_multi_add_handle(http->multi, easy);
    if (code == CURLM_OK)
        return transfer;
    error_set(err, EIO, "libcurl cannot start a transfer: %s", curl_multi_strerror(code));
    http_cancel(transfer);
    return NULL;
}

void http_cancel(struct http_transfer *transfer)
{
    if (!transfer)
        return;
    struct http *http = transfer->http;
    TAILQ_REMOVE(&http->transfers, transfer, link);
    curl_multi_remove_handle(http->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->sent_headers);
    strv_free(&transfer->headers);
    buf_free(&transfer->received);
    buf_free(&transfer->upload);
    free(transfer);
    if (TAILQ_EMPTY(&http->transfers))
        timer_stop(http->timer);
}

/* libcurl pauses the upload again if there is still nothing to send. */
static void apply_pause(struct http_transfer *transfer)
{
    transfer->upload_waits = false;
    curl_easy_pause(transfer->easy, transfer->paused ? CURLPAUSE_RECV : CURLPAUSE_CONT);
}

size_t http_write(struct http_transfer *transfer, const char *data, size_t length, bool is_last)
{
    buf_add(&transfer->upload, data, length);
    transfer->upload_ended = is_last;
    if (transfer->upload_waits)
        apply_pause(transfer);
    return transfer->upload.length;
}

void http_pause(struct http_transfer *transfer, bool paused)
{
    if (transfer->paused == paused || transfer->finished)
        return;
    transfer->paused = paused;
    apply_pause(transfer);
}

const char *http_address(const struct http_transfer *transfer)
{
    char *address = NULL;
    curl_easy_getinfo(transfer->easy, CURLINFO_PRIMARY_IP, &address);
    return address && *address ? address : NULL;
}

const struct strv *http_head(const struct http_transfer *transfer)
{
    return &transfer->headers;
}

int http_status(const struct http_transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

const char *http_header(const struct http_transfer *transfer, const char *name)
{
    size_t length = strlen(name);
    STRV_FOREACH (header, &transfer->headers)
        if (strncasecmp(header, name, length) == 0 && header[length] == ':')
            return header + length + 1 + strspn(header + length + 1, " \t");
    return NULL;
}
