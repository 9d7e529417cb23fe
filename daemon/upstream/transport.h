/* How messages get to an upstream server and back: one table of functions for each way.
 *
 * No handler is called from inside a transport's functions, or after close(). The owner may close
 * it from any handler; it then clears up by itself, on later turns of the loop. */
#pragma once

#include "daemon/upstream/definition.h"
#include "proto/jsonrpc.h"
#include "proto/revision.h"

#define TRANSPORT_MESSAGE_MAX (JSONRPC_MESSAGE_MAX + 64 * KIB) /* a result, and its wrapping */

struct event_base;
struct http;
struct line;

struct transport_handlers {
    /* The handler may take parts out of the message. */
    void (*message)(void *context, struct json *message);
    /* This request will get no answer. */
    void (*failed)(void *context, int64_t id, const char *why);
    /* The server has ended the session. Requests are held until the handshake has been repeated. */
    void (*expired)(void *context);
    /* The server is gone. The owner still has to close the transport. */
    void (*lost)(void *context, const char *why);
};

/* The first member of each kind's own struct. */
struct transport {
    const struct transport_kind *kind;
    struct event_base *loop;
    struct http *http;
    struct definition *definition;
    const struct transport_handlers *handlers; /* NULL once it is closed */
    void *context;
    const struct revision *revision; /* set by the owner, once it is known */
};

struct transport_kind {
    /* `model` is copied. */
    struct transport *(*open)(const struct transport *model, struct error *err);
    /* `schema` is the tool's input schema, for a tools/call. */
    int (*send)(struct transport *transport, const struct json *message, const struct json *schema,
                struct error *err);
    /* Optional: the handshake is over. */
    void (*settled)(struct transport *transport);
    /* Optional: the answer has come, or is no longer wanted. True if the server was told. */
    bool (*forget)(struct transport *transport, int64_t id, bool answered);
    /* Optional: the server's diagnostics, such as stderr, worded to end an error message. */
    char *(*diagnostics)(const struct transport *transport);
    void (*close)(struct transport *transport);
};

extern const struct transport_kind transport_stdio, transport_http;

/* For transports: passes a message or a batch to the handler. A line that is not JSON is ignored,
 * unless it is recognisably the answer to a request. That request then fails. */
void transport_deliver(struct transport *transport, const struct line *line);
