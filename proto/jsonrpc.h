/* JSON-RPC 2.0 messages, one to a line. Builders copy `id` and take ownership of other values. */
#pragma once

#include "proto/json.h"

#define JSONRPC_MESSAGE_MAX (16 * MIB)
#define JSONRPC_ID_MAX      256 /* bytes of JSON text */

enum jsonrpc_code {
    JSONRPC_PARSE_ERROR = -32700,
    JSONRPC_INVALID_REQUEST = -32600,
    JSONRPC_METHOD_NOT_FOUND = -32601,
    JSONRPC_INVALID_PARAMS = -32602,
    JSONRPC_INTERNAL_ERROR = -32603,
};

enum jsonrpc_kind {
    JSONRPC_INVALID,
    JSONRPC_REQUEST,
    JSONRPC_NOTIFICATION,
    JSONRPC_RESPONSE
};

/* For an invalid message, `err` says what is wrong with it. */
enum jsonrpc_kind jsonrpc_classify(const struct json *message, struct error *err);
/* The message's id if it is a string or number of a usable length, or else NULL. */
const struct json *jsonrpc_id(const struct json *message);

/* With a NULL `id` it is a notification. `params` may be NULL. */
struct json *jsonrpc_request(const struct json *id, const char *method, struct json *params);
struct json *jsonrpc_result(const struct json *id, struct json *result);
/* With a NULL `id` the message has none. */
struct json *jsonrpc_error(const struct json *id, int code, const char *message);
/* The message of an error response, or NULL for any other message. */
const char *jsonrpc_error_message(const struct json *response);
