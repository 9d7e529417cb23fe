/* The MCP server: takes a session's lines, in any revision, and hands each request to its method.
 */
#pragma once

#include "daemon/mcp/connection.h"
#include "proto/lines.h"

/* The hello of a shim that reconnects names the revision of its client's handshake. */
struct mcp *mcp_new(struct mcp_sink *sink, struct session *session,
                    const struct client_hello *hello);
/* Cancels the requests in flight. */
void mcp_free(struct mcp *mcp);
/* Returns false once the shim has said that no more is coming. */
bool mcp_receive(struct mcp *mcp, const struct line *line);
void mcp_take_block(struct mcp *mcp, const struct line *block);
/* NULL is allowed. */
bool mcp_owes_answers(const struct mcp *mcp);
