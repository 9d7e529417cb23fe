/* How messages get to an upstream server and back: one table of functions for each way.
 *
 * No handler is called from inside a transport's functions, or after close(). The owner may close
 * it from any handler; it then clears up by itself, on later turns of the loop. */
#pragma once

#include <sys/types.h>

#include "daemon/upstream/definition.h"
#include "proto/jsonrpc.h"
#include "proto/revision.h"

#define TRANSPORT_MESSAGE_MAX (JSONRPC_MESSAGE_MAX + 64 * KIB) /* a result, and its wrapping */
#define TRANSPORT_BACKLOG_MAX (64 * MIB) /* that a stdio server has yet to read */
#define TRANSPORT_GRACE       0.5        /* seconds between the steps of stopping one */

struct event_base;
struct http;
struct line;
struct sessions;

/* What the daemon gives every transport. */
struct transport_env {
    struct event_base *loop;
    struct http *http;
    /* The kind for an entry with a "sandbox" is in a higher layer. Only it uses `sessions`. */
    const struct transport_kind *sandboxed;
    struct sessions *sessions;
};

/* For whom a server is started. */
struct transport_user {
    uid_t uid;
    gid_t *groups;
    size_t group_count;
};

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
    struct sessions *sessions;
    const struct transport_user *user; /* valid only during open() */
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
    /* Optional: why the daemon is ending the server, if it is and `lost` has yet to say so. */
    const char *(*ending)(const struct transport *transport);
    void (*close)(struct transport *transport);
};

extern const struct transport_kind transport_stdio, transport_http;

/* For transports: passes a message or a batch to the handler. A line that is not JSON is ignored,
 * unless it is recognisably the answer to a request. That request then fails. */
void transport_deliver(struct transport *transport, const struct line *line);

/* For transports that collect a server's stderr in `errors`: drops all but its end. */
void transport_bound_stderr(struct buf *errors);
/* Appends as much of that as is shown, without the entry's secrets. */
void transport_add_stderr(const struct transport *transport, const struct buf *errors,
                          struct buf *out);
/* The same, as `diagnostics` words it. */
char *transport_explain_stderr(const struct transport *transport, const struct buf *errors);
