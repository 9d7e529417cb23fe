#include "daemon/config/client_hello.h"

#include "base/text.h"

struct client_hello *client_hello_parse(struct json *params)
{
    const struct json *limits = json_get(params, "limits");
    struct client_hello *hello = mem_alloc(sizeof *hello);
    *hello = (struct client_hello){
        .params = params,
        .protocol = json_get_int(params, "protocol", 0),
        .is_control = text_equal(json_get_string(params, "role"), "control"),
        .profile = json_get_string(params, "profile"),
        .folder = json_get_string(params, "workspace"),
        .read_only = json_true(json_get(params, "workspace_read_only")),
        .is_project = json_true(json_get(params, "project")),
        .is_root = json_true(json_get(params, "project_is_root")),
        .mounts = json_first(json_get(params, "mounts")) ? json_get(params, "mounts") : NULL,
        .keep = json_get_string(params, "keep"),
        .join = json_get_int(params, "join", 0),
        .visit = json_true(json_get(params, "visit")),
        .must_exist = json_true(json_get(params, "must_exist")),
        .env = json_get(params, "env"),
        .cwd = json_get_string(params, "cwd"),
        .limits = json_type(limits) == JSON_OBJECT ? limits : NULL,
        .resume = json_get_string(params, "resume"),
        .is_doctor = json_true(json_get(params, "doctor")),
        .revision = json_get_string(params, "revision"),
        .client = json_get(params, "client"),
        .capabilities = json_get(params, "capabilities"),
        .output = json_get_string(params, "output"),
        .streams_input = json_true(json_get(params, "streams_input")),
        .wants_cwd = json_true(json_get(params, "wants_cwd")),
        .is_agent_shell = json_true(json_get(params, "agent_shell")),
    };
    return hello;
}

struct client_hello *client_hello_copy(const struct client_hello *hello)
{
    return client_hello_parse(json_copy(hello->params));
}

void client_hello_drop_folder(struct client_hello *hello)
{
    json_free(json_take(hello->params, "workspace"));
    hello->folder = NULL;
}

void client_hello_free(struct client_hello *hello)
{
    if (hello)
        json_free(hello->params);
    free(hello);
}
