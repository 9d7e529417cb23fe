#include "daemon/run/adoption.h"

#include <string.h>

#include "base/utf8.h"
#include "daemon/run/process.h"
#include "daemon/schema/tool.h"
#include "daemon/session/dispatch.h"

#define COMMANDS_MAX 500 /* bytes */

static const struct tool adopted_tool = {
    .name = "run_command",
    .traits = TOOL_DESTRUCTIVE,
    .subject = "command",
    .runs_code = true,
};

struct call *adoption_new_call(struct call *left_by, const char *commands, char **refusal)
{
    struct session *session = left_by->session;
    autofree char *names = mem_copy(commands, utf8_floor(commands, strlen(commands), COMMANDS_MAX));
    struct json *arguments = json_new_object();
    json_set_string(arguments, "command", names);
    json_set_bool(arguments, "background", true);
    json_set_int(arguments, "left_by", left_by->run);
    struct call *call = dispatch_adopted(session, &adopted_tool, arguments);

    struct error err;
    if (!call->run)
        *refusal = mem_strdup("It could not be put on record in the audit database.");
    else if (left_by->profile != session->profile &&
             !profile_equal(left_by->profile, session->profile))
        *refusal = mem_strdup("A reload of the config has changed the profile.");
    else
        *refusal = process_check_room(call, &err) < 0 ? mem_strdup(err.text) : NULL;

    struct result *result = &left_by->result;
    if (*refusal) {
        strv_printf(&result->notices, "What the command left running was stopped: %s. %s", names,
                    *refusal);
    } else {
        strv_printf(&result->notices, "The command left this running: %s.", names);
        result->process = call->run;
        result->is_running = true;
    }
    return call;
}
