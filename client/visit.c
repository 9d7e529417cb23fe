#include "client/visit.h"

#include <string.h>

#include "client/verb.h"

bool visit_is_session(const char *workspace)
{
    return *workspace && !workspace[strspn(workspace, "0123456789")];
}

struct json *visit_hello(const char *workspace, const char *profile, bool must_exist)
{
    struct json *hello = connection_session_hello(profile, NULL);
    json_set_string(json_set(hello, "client", json_new_object()), "name", "sandboxctl");
    json_set_bool(hello, "streams_input", true);
    json_set_bool(hello, "visit", true);
    json_set_bool(hello, "must_exist", must_exist);
    if (visit_is_session(workspace))
        json_set_int(hello, "join", strtoll(workspace, NULL, 10));
    else
        json_set_string(hello, "keep", workspace);
    return hello;
}

int visit_find(const char *workspace, const char *profile, struct json **hello, struct error *err)
{
    autojson struct json *row = NULL;
    if (!profile && !visit_is_session(workspace)) {
        struct json *params = json_new_object();
        json_set_string(params, "action", "find");
        json_set_string(params, "name", workspace);
        int result = verb_request("workspace", params, true, &row, err);
        if (result < 0)
            return result;
        profile = json_get_string(row, "profile");
    }
    *hello = visit_hello(workspace, profile, true);
    return 0;
}
