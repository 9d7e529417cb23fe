/* The revisions of the Model Context Protocol, and what differs between them. */
#pragma once

#include "proto/json.h"

#define REVISION_META_VERSION      "io.modelcontextprotocol/protocolVersion"
#define REVISION_META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define REVISION_META_CLIENT       "io.modelcontextprotocol/clientInfo"
#define REVISION_META_SERVER       "io.modelcontextprotocol/serverInfo"

#define REVISION_UNSUPPORTED (-32022) /* a JSON-RPC error code */

struct revision {
    const char *name;
    bool stateless;   /* no handshake: each request names its revision */
    bool batches;     /* a line may hold an array of messages */
    bool optional_id; /* an error with no known id leaves it out, instead of saying null */
};

/* NULL for a name that we do not speak. */
const struct revision *revision_find(const char *name);
const struct revision *revision_newest(bool stateless);
/* Every name, newest first. */
struct json *revision_names(void);
/* Our name and version, as MCP's serverInfo and clientInfo have them. */
struct json *revision_own_info(void);
