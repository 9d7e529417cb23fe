/* The MCP side of one connection: what was negotiated, and the requests that are open. */
#pragma once

#include "daemon/mcp/render.h"
#include "daemon/session/session.h"
#include "proto/jsonrpc.h"
#include "proto/revision.h"

/* Where a connection's messages go. Whoever owns the socket provides it. */
struct mcp_sink {
    /* Writes one message, and frees it. */
    void (*send)(struct mcp_sink *sink, struct json *message);
    /* Writes raw bytes, as a block of proto/lines.h. */
    void (*send_block)(struct mcp_sink *sink, const char *data, size_t length);
    /* Whether the client has stopped reading. */
    bool (*is_behind)(struct mcp_sink *sink);
    /* Whether messages from the client are still read. */
    bool (*is_reading)(struct mcp_sink *sink);
    /* A request was answered, suspended or cancelled. `made_room` says whether it left room in the
     * queue. */
    void (*answered)(struct mcp_sink *sink, bool made_room);
};

struct mcp {
    struct mcp_sink *sink;
    struct session *session;         /* valid while the sink is reading, or a request has a call */
    const struct revision *revision; /* of the handshake, or else of the latest request */
    const struct revision *handshake;
    enum render_style style;
    bool streams_input;
    bool can_elicit;        /* by what the client declared in its handshake */
    struct json *questions; /* an object whose keys are the ids of our unanswered requests */
    TAILQ_HEAD(request_list, request) requests;
    struct request_list suspended;
};
