#include "client/kb/remote.h"

int remote_ask(struct connection *connection, const char *operation, struct json *arguments,
               struct json **reply, struct error *err)
{
    autojson struct json *hello = connection_control_hello();
    autojson struct json *params = json_new_object();
    json_set_string(params, "operation", operation);
    json_set(params, "arguments", arguments);
    int result = connection->fd < 0 ? connection_open(connection, hello, true, NULL, err) : 0;
    return result < 0 ? result : connection_ask(connection, "kb", TAKE(params), reply, err);
}

struct json *remote_about(const char *uri)
{
    struct json *arguments = json_new_object();
    json_set_string(arguments, "uri", uri);
    return arguments;
}
