#include "client/inspect.h"

#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/autostart.h"
#include "client/connection.h"
#include "proto/hello.h"

/* The query goes on a command line, so it holds only the variables that are settings. */
struct json *inspect_query(const char *profile, const char *workspace)
{
    struct json *query = connection_session_hello(profile, workspace);
    struct json *env = json_set(query, "env", json_new_object());
    for (const struct hello_variable *row = hello_variables; row->name; row++)
        json_set_string(env, row->name, row->setting ? paths_variable(row->name) : NULL);
    return query;
}

int inspect_ask(const struct json *query, struct json **answer, struct error *err)
{
    autofree char *text = json_text(query);
    autofree char *argument = mem_printf("--inspect=%s", text);
    autofree char *output = NULL;
    int status = autostart_run(argument, &output, err);
    if (status < 0)
        return status;
    if (status == 0)
        return json_parse(output, strlen(output), answer, err);
    const char *cause = text_after(output, "sandboxd: ");
    return error_set(err, EINVAL, "%s", cause ? cause : output);
}
