/* The MCP server: takes a session's lines, in any revision, and hands each request to its method.
 */
#pragma once

#include "daemon/mcp/render.h"
#include "daemon/socket/peer.h"
#include "proto/revision.h"

/* The MCP side of a connection. */
struct mcp {
    struct peer *peer;
    const struct revision *revision; /* of the handshake, or else of the latest request */
    const struct revision *handshake;
    enum render_style style;
    bool streams_input;
    bool can_elicit;        /* by what the client declared in its handshake */
    struct json *questions; /* an object whose keys are the ids of our unanswered requests */
    TAILQ_HEAD(request_list, request) requests;
    struct request_list suspended;
};

/* The hello of a shim that reconnects names the revision of its client's handshake. */
struct mcp *mcp_new(struct peer *peer, const struct json *hello);
/* Cancels the requests in flight. */
void mcp_free(struct mcp *mcp);
/* Returns false once the shim has said that no more is coming. */
bool mcp_receive(struct mcp *mcp, const struct line *line);
/* Takes NULL. */
bool mcp_owes_answers(const struct mcp *mcp);
