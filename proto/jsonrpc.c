#include "proto/jsonrpc.h"

#include <errno.h>

#include "base/text.h"

const struct json *jsonrpc_id(const struct json *message)
{
    const struct json *id = json_get(message, "id");
    return json_scalar(id) && json_length(id) + 2 <= JSONRPC_ID_MAX ? id : NULL;
}

static enum jsonrpc_kind invalid(struct error *err, const char *why)
{
    error_set(err, EBADMSG, "%s", why);
    return JSONRPC_INVALID;
}

enum jsonrpc_kind jsonrpc_classify(const struct json *message, struct error *err)
{
    if (json_type(message) != JSON_OBJECT)
        return invalid(err, "a message must be a JSON object");
    if (!text_equal(json_get_string(message, "jsonrpc"), "2.0"))
        return invalid(err, "\"jsonrpc\" must be \"2.0\"");
    const struct json *method = json_get(message, "method");
    if (!method && (json_get(message, "result") || json_get(message, "error")))
        return JSONRPC_RESPONSE;
    if (!json_is_text(method))
        return invalid(err, "\"method\" must be a string");
    if (!json_get(message, "id"))
        return JSONRPC_NOTIFICATION;
    if (!jsonrpc_id(message))
        return invalid(err, "\"id\" must be a number or a short string");
    return JSONRPC_REQUEST;
}

static struct json *envelope(const struct json *id)
{
    struct json *message = json_new_object();
    json_set_string(message, "jsonrpc", "2.0");
    json_set(message, "id", json_copy(id));
    return message;
}

struct json *jsonrpc_request(const struct json *id, const char *method, struct json *params)
{
    struct json *message = envelope(id);
    json_set_string(message, "method", method);
    json_set(message, "params", params);
    return message;
}

struct json *jsonrpc_result(const struct json *id, struct json *result)
{
    struct json *message = envelope(id);
    json_set(message, "result", result);
    return message;
}

struct json *jsonrpc_error(const struct json *id, int code, const char *message)
{
    struct json *response = envelope(id);
    struct json *error = json_set(response, "error", json_new_object());
    json_set_int(error, "code", code);
    json_set_string(error, "message", message);
    return response;
}

const char *jsonrpc_error_message(const struct json *response)
{
    const struct json *error = json_get(response, "error");
    const char *message = json_get_string(error, "message");
    return message || json_type(error) == JSON_NULL ? message : "an error without a message";
}
