#include "client/doctor/probe.h"

#include <string.h>

void probe_report(struct json *checks, const char *name, const char *status, const char *detail,
                  const char *fix)
{
    struct json *check = json_append(checks, json_new_object());
    json_set_string(check, "check", name);
    json_set_string(check, "status", status);
    json_set_string(check, "detail", detail);
    json_set_string(check, "fix", fix);
}

int probe_open(struct connection *connection, const char *profile, const char *limits,
               struct error *err)
{
    autojson struct json *hello = connection_session_hello(profile, NULL);
    struct json *parsed = NULL;
    json_parse(limits, strlen(limits), &parsed, NULL);
    json_set(hello, "limits", parsed);
    json_set_bool(hello, "doctor", true);
    json_set_string(json_set(hello, "client", json_new_object()), "name", "sandboxctl doctor");
    return connection_open(connection, hello, true, NULL, err);
}

int probe_run(struct connection *connection, const char *code, const char *context,
              struct json **fields, struct error *err)
{
    struct json *params = json_new_object();
    json_set_string(params, "name", "run_python");
    struct json *arguments = json_set(params, "arguments", json_new_object());
    json_set_string(arguments, "code", code);
    json_set_string(arguments, "context", context);
    autojson struct json *reply = NULL;
    int result = connection_ask(connection, "tools/call", params, &reply, err);
    *fields = json_take(reply, "structuredContent");
    return result;
}

const char *probe_failure_reason(const struct json *fields)
{
    const char *words = json_get_string(fields, "error");
    JSON_FOREACH (line, json_get(fields, "stderr"))
        words = json_string(line);
    return words ? words : "the run went past the limit, and nothing stopped or reported it";
}
