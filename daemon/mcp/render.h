/* A finished call as an MCP result. Clients show either the text or the structured form, so each
 * is complete by itself. */
#pragma once

#include "daemon/call/call.h"

enum render_style {
    RENDER_FOR_AGENT,
    RENDER_STRUCTURED, /* with the structured form even beside images */
    RENDER_STREAMED,   /* the same, without the output, which was streamed to the caller */
    RENDER_TEXT,       /* for an agent, without the structured form */
};

/* The style for an agent whose client has this name, which may be NULL. */
enum render_style render_style_for_client(const char *client);
struct json *render_result(const struct call *call, enum render_style style);
