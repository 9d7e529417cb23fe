/* A server over Streamable HTTP: each message is a POST, answered with JSON or an event stream. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/net/http.h"
#include "daemon/upstream/http_headers.h"
#include "daemon/upstream/transport.h"
#include "proto/sse.h"

#define EXCHANGES_MAX    1024
#define SESSION_ID_MAX   1024
#define BODY_SHOWN       300
#define REPLY_WAIT       10.0 /* seconds for the reply to what is not a request */
#define SHUTDOWN_GRACE   1.0
#define LINGER           1.0  /* for a stream to end after its answer, so its connection is kept */
#define RENEWAL_WAIT     60.0 /* for the handshake of a session that replaces an expired one */
#define RESUME_PAUSE     1.0  /* unless the stream sets its own */
#define RESUME_PAUSE_MIN 0.05
#define RESUME_TRIES     3 /* in a row that open no stream */

enum role {
    REQUEST,
    NOTIFICATION,
    GATE, /* "initialized", which later requests must not overtake */
    LISTENER,
    END_SESSION,
};

struct exchange {
    TAILQ_ENTRY(exchange) link;
    struct endpoint *endpoint;
    enum role role;
    int64_t id;
    bool is_handshake;
    bool held;    /* until the gate opens */
    bool resent;  /* in a new session, which happens at most once */
    bool resumed; /* its transfer is a GET that continues its event stream */
    unsigned failed_resumes;
    unsigned renewals;   /* the endpoint's, when it was sent */
    struct strv headers; /* those that depend on the message */
    struct buf message;
    struct buf body;                /* the response's */
    struct http_transfer *transfer; /* NULL while it is held, or waits to resume */
    struct timer *resume;
    struct sse events;
    double drop_at; /* 0 while it is wanted. Only sweep() frees an unfinished one. */
};

struct endpoint {
    struct transport transport;
    char *session;
    unsigned renewals; /* how many sessions have expired */
    TAILQ_HEAD(, exchange) exchanges;
    size_t count;
    bool gated;
    struct timer *sweep;
};

static void release_exchange(struct exchange *exchange)
{
    TAILQ_REMOVE(&exchange->endpoint->exchanges, exchange, link);
    exchange->endpoint->count--;
    http_cancel(exchange->transfer);
    timer_free(exchange->resume);
    strv_free(&exchange->headers);
    buf_free(&exchange->message);
    buf_free(&exchange->body);
    sse_free(&exchange->events);
    free(exchange);
}

static void drop(struct exchange *exchange, double delay)
{
    exchange->drop_at = clock_now() + delay;
    if (delay == 0 || !timer_running(exchange->endpoint->sweep))
        timer_start(exchange->endpoint->sweep, delay);
}

static void fail(struct exchange *exchange, const char *why)
{
    struct transport *transport = &exchange->endpoint->transport;
    if (transport->handlers && exchange->role == REQUEST)
        transport->handlers->failed(transport->context, exchange->id, why);
}

static void note_session(struct exchange *exchange)
{
    struct endpoint *endpoint = exchange->endpoint;
    const char *id = http_header(exchange->transfer, "Mcp-Session-Id");
    if (!id || !exchange->is_handshake || strlen(id) > SESSION_ID_MAX ||
        http_status(exchange->transfer) != 200)
        return;
    for (const char *at = id; *at; at++)
        if (!isgraph((unsigned char)*at))
            return;
    mem_replace(&endpoint->session, id);
}

static bool is_event_stream(const struct exchange *exchange)
{
    const char *type = http_header(exchange->transfer, "Content-Type");
    return type && strcasestr(type, "text/event-stream");
}

static void on_data(void *context, const char *data, size_t length)
{
    struct exchange *exchange = context;
    int result = 0;
    if (exchange->drop_at)
        return;
    note_session(exchange);
    if (is_event_stream(exchange)) {
        sse_add(&exchange->events, data, length);
        for (struct line event; (result = sse_next(&exchange->events, &event)) > 0;)
            transport_deliver(&exchange->endpoint->transport, &event);
    } else {
        buf_add(&exchange->body, data, length);
    }
    if (result < 0 || exchange->body.length > TRANSPORT_MESSAGE_MAX) {
        fail(exchange, "its answer is larger than 16 MiB; ask for less at a time");
        drop(exchange, 0);
    }
}

static const char *advice(int status)
{
    if (status == 401 || status == 403)
        return "; check the entry's \"headers\"";
    if (status / 100 == 3)
        return "; redirects are not followed, so give the final address as \"url\"";
    return status == 404 || status == 405 ? "; check the entry's \"url\"" : "";
}

static void fail_unanswered(struct exchange *exchange, int status)
{
    autobuf struct buf body = {0};
    buf_truncate(&exchange->body, 64 * KIB);
    secrets_redact(exchange->endpoint->transport.definition->secrets, &body,
                   buf_text(&exchange->body), exchange->body.length);
    buf_trim(&body);
    autofree char *why =
        mem_printf("its HTTP response, of status %d, held no answer%s%s%.*s", status,
                   advice(status), body.length ? ": " : "", BODY_SHOWN, buf_text(&body));
    fail(exchange, why);
}

static bool is_only_request(const struct exchange *exchange)
{
    LIST_EACH (struct exchange, other, &exchange->endpoint->exchanges)
        if (other != exchange && other->role == REQUEST && !other->drop_at)
            return false;
    return true;
}

static void expire_session(struct endpoint *endpoint)
{
    free(TAKE(endpoint->session));
    endpoint->renewals++;
    endpoint->gated = true;
    LIST_EACH (struct exchange, exchange, &endpoint->exchanges)
        if (exchange->role == LISTENER)
            drop(exchange, 0);
    endpoint->transport.handlers->expired(endpoint->transport.context);
}

static bool has_old_session(const struct exchange *exchange)
{
    return exchange->renewals != exchange->endpoint->renewals;
}

/* For an unknown session, the specification says 404 and the reference server sends 400. */
static bool is_session_unknown(const struct exchange *exchange, int status)
{
    return !exchange->is_handshake && (exchange->endpoint->session || has_old_session(exchange)) &&
           (status == 404 || (status == 400 && strcasestr(buf_text(&exchange->body), "session")));
}

/* Sends the request again in a new session, but only if the server has certainly not run it. */
static void move_to_new_session(struct exchange *exchange, int status)
{
    bool refused = status == 404 || strstr(buf_text(&exchange->body), "No valid session ID");
    bool expired = !has_old_session(exchange);
    exchange->held = refused && !exchange->resumed && !exchange->resent;
    exchange->resent = true;
    if (expired)
        expire_session(exchange->endpoint);
    if (!exchange->held)
        fail(exchange, exchange->resumed || !refused
                           ? "it ended our session, and may or may not have run the call; the next "
                             "call has a new session"
                           : "it does not know the session that it has just opened");
}

/* Whether the event stream that has just ended can be continued with a GET. */
static bool can_resume(struct exchange *exchange, int status)
{
    const struct revision *revision = exchange->endpoint->transport.revision;
    if ((revision && revision->stateless) || has_old_session(exchange) ||
        (exchange->role == REQUEST && !exchange->events.last_id))
        return false;
    if (status == 200 && is_event_stream(exchange)) {
        exchange->failed_resumes = 0;
        return true;
    }
    /* With 409, the server has not yet noticed that the last connection broke. */
    bool temporary = status == 0 || status == 409 || status >= 500;
    return exchange->resumed && temporary && ++exchange->failed_resumes < RESUME_TRIES;
}

static void resume_later(struct exchange *exchange)
{
    double pause = exchange->events.retry;
    sse_restart(&exchange->events);
    timer_start(exchange->resume, pause > RESUME_PAUSE_MIN ? pause : RESUME_PAUSE_MIN);
}

static void conclude_request(struct exchange *exchange, const char *failure)
{
    struct transport *transport = &exchange->endpoint->transport;
    int status = http_status(exchange->transfer);
    note_session(exchange);
    if (can_resume(exchange, status)) {
        resume_later(exchange);
    } else if (failure) {
        autofree char *why = mem_printf("the connection to it failed: %s", failure);
        if (status || !is_only_request(exchange)) /* the others may yet be answered */
            fail(exchange, why);
        else
            transport->handlers->lost(transport->context, why);
    } else if (is_session_unknown(exchange, status)) {
        move_to_new_session(exchange, status);
    } else {
        transport_deliver(transport,
                          &(struct line){buf_text(&exchange->body), exchange->body.length, NULL});
        if (!exchange->drop_at)
            fail_unanswered(exchange, status);
    }
}

static void conclude_listener(struct exchange *exchange)
{
    if (can_resume(exchange, http_status(exchange->transfer))) {
        resume_later(exchange);
    } else if (exchange->events.last_id) { /* the server may have forgotten that event */
        free(TAKE(exchange->events.last_id));
        resume_later(exchange);
    }
}

static void launch_held(struct endpoint *endpoint);

static void on_done(void *context, const char *failure)
{
    struct exchange *exchange = context;
    struct endpoint *endpoint = exchange->endpoint;
    if (!endpoint->transport.handlers)
        timer_start(endpoint->sweep, 0);
    else if (exchange->role == GATE)
        endpoint->gated = false;
    else if (exchange->role == LISTENER && !exchange->drop_at)
        conclude_listener(exchange);
    else if (exchange->role == REQUEST && !exchange->drop_at)
        conclude_request(exchange, failure);
    exchange->transfer = NULL;
    bool releases_held = exchange->role == GATE || exchange->held;
    if (!exchange->held && !timer_running(exchange->resume))
        release_exchange(exchange);
    if (releases_held && !endpoint->gated)
        launch_held(endpoint);
}

static void add_headers(struct strv *headers, const struct exchange *exchange)
{
    const struct endpoint *endpoint = exchange->endpoint;
    const struct transport *transport = &endpoint->transport;
    STRV_ADD(headers, "Accept: application/json, text/event-stream");
    JSON_FOREACH (header, transport->definition->headers)
        strv_printf(headers, "%s: %s", json_key(header), json_string(header));
    if (transport->revision && !exchange->is_handshake)
        strv_printf(headers, "MCP-Protocol-Version: %s", transport->revision->name);
    if (endpoint->session)
        strv_printf(headers, "Mcp-Session-Id: %s", endpoint->session);
    if (!exchange->resumed)
        strv_extend(headers, &exchange->headers);
    else if (exchange->events.last_id)
        strv_printf(headers, "Last-Event-ID: %s", exchange->events.last_id);
}

static int launch(struct exchange *exchange, struct error *err)
{
    static const struct http_handlers handlers = {.data = on_data, .done = on_done};
    static const struct {
        const char *method;
        double timeout;
    } roles[] = {
        [REQUEST] = {"POST", 0},
        [NOTIFICATION] = {"POST", REPLY_WAIT},
        [GATE] = {"POST", REPLY_WAIT},
        [LISTENER] = {"GET", 0},
        [END_SESSION] = {"DELETE", SHUTDOWN_GRACE},
    };
    struct endpoint *endpoint = exchange->endpoint;
    struct transport *transport = &endpoint->transport;
    bool has_body = exchange->message.length && !exchange->resumed;
    bool is_renewal = exchange->is_handshake && endpoint->renewals;
    autostrv struct strv headers = {0};
    add_headers(&headers, exchange);
    struct http_request request = {
        .method = exchange->resumed ? "GET" : roles[exchange->role].method,
        .url = transport->definition->url,
        .headers = &headers,
        .body = has_body ? buf_text(&exchange->message) : NULL,
        .length = exchange->message.length,
        .timeout = is_renewal ? RENEWAL_WAIT : roles[exchange->role].timeout,
    };
    exchange->held = false;
    exchange->renewals = endpoint->renewals;
    buf_free(&exchange->body);
    exchange->transfer = http_start(transport->http, &request, &handlers, exchange, err);
    if (!exchange->transfer)
        drop(exchange, 0);
    return exchange->transfer ? 0 : -EIO;
}

static void launch_held(struct endpoint *endpoint)
{
    struct error err;
    LIST_EACH (struct exchange, exchange, &endpoint->exchanges)
        if (exchange->held && !exchange->drop_at && launch(exchange, &err) < 0)
            fail(exchange, err.text);
}

static void resume(void *context)
{
    struct exchange *exchange = context;
    struct error err;
    exchange->resumed = true;
    if (exchange->drop_at)
        return;
    if (has_old_session(exchange))
        move_to_new_session(exchange, 0);
    else if (launch(exchange, &err) < 0)
        fail(exchange, err.text);
}

static struct exchange *add_exchange(struct endpoint *endpoint, enum role role)
{
    struct exchange *exchange = mem_alloc(sizeof *exchange);
    exchange->endpoint = endpoint;
    exchange->role = role;
    exchange->resume = timer_new(endpoint->transport.loop, resume, exchange);
    exchange->events.lines.limit = TRANSPORT_MESSAGE_MAX;
    exchange->events.retry = RESUME_PAUSE;
    TAILQ_INSERT_TAIL(&endpoint->exchanges, exchange, link);
    endpoint->count++;
    return exchange;
}

static int post(struct transport *transport, const struct json *message, const struct json *schema,
                struct error *err)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    if (endpoint->count >= EXCHANGES_MAX)
        return error_set(err, ENOBUFS, "%d requests to it are under way already", EXCHANGES_MAX);
    const char *method = json_get_string(message, "method");
    enum role role = method && json_get(message, "id") ? REQUEST : NOTIFICATION;
    struct exchange *exchange =
        add_exchange(endpoint, text_equal(method, "notifications/initialized") ? GATE : role);
    exchange->id = role == REQUEST ? json_get_int(message, "id", 0) : 0;
    STRV_ADD(&exchange->headers, "Content-Type: application/json");
    if (transport->revision && transport->revision->stateless)
        http_headers_add_headers(&exchange->headers, message, schema);
    json_write(&exchange->message, message);
    exchange->is_handshake = text_equal(method, "initialize");
    exchange->held = endpoint->gated && role == REQUEST && !exchange->is_handshake;
    if (exchange->held)
        return 0;
    int result = launch(exchange, err);
    endpoint->gated |= result == 0 && exchange->role == GATE;
    return result;
}

/* Opens the stream on which stateful revisions send notifications, such as a change of tools. */
static void settled(struct transport *transport)
{
    if (!transport->revision->stateless)
        launch(add_exchange((struct endpoint *)transport, LISTENER), NULL);
}

static bool forget(struct transport *transport, int64_t id, bool answered)
{
    LIST_EACH (struct exchange, exchange, &((struct endpoint *)transport)->exchanges)
        if (exchange->id == id)
            drop(exchange, answered ? LINGER : 0);
    return transport->revision && transport->revision->stateless;
}

static void sweep(void *context)
{
    struct endpoint *endpoint = context;
    LIST_EACH_SAFE (struct exchange, exchange, &endpoint->exchanges) {
        if (exchange->drop_at && exchange->drop_at <= clock_now())
            release_exchange(exchange);
        else if (exchange->drop_at)
            timer_start(endpoint->sweep, LINGER);
    }
    if (endpoint->transport.handlers || endpoint->count)
        return;
    timer_free(endpoint->sweep);
    definition_unref(endpoint->transport.definition);
    free(endpoint->session);
    free(endpoint);
}

static struct transport *open_endpoint(const struct transport *model, struct error *err)
{
    struct endpoint *endpoint = mem_alloc(sizeof *endpoint);
    endpoint->transport = *model;
    endpoint->sweep = timer_new(model->loop, sweep, endpoint);
    TAILQ_INIT(&endpoint->exchanges);
    definition_ref(model->definition);
    return &endpoint->transport;
}

static void close_endpoint(struct transport *transport)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    transport->handlers = NULL;
    /* A notification may be a cancellation, so give it a moment to be delivered. */
    LIST_EACH (struct exchange, exchange, &endpoint->exchanges)
        drop(exchange, exchange->role == NOTIFICATION ? SHUTDOWN_GRACE : 0);
    if (endpoint->session)
        launch(add_exchange(endpoint, END_SESSION), NULL);
    timer_start(endpoint->sweep, 0);
}

const struct transport_kind transport_http = {
    .open = open_endpoint,
    .send = post,
    .settled = settled,
    .forget = forget,
    .close = close_endpoint,
};
