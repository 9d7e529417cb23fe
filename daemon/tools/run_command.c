#include <errno.h>

#include "daemon/run/executor.h"
#include "daemon/schema/tool.h"

/* Other tools take a program and its arguments as `command`, and a remark for the user. */
static void repair(struct json *arguments)
{
    if (json_type(json_get(arguments, "command")) == JSON_ARRAY && !json_get(arguments, "argv"))
        json_set(arguments, "argv", json_take(arguments, "command"));
    json_free(json_take(arguments, "description"));
}

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    const struct json *argv = json_get(arguments, "argv");
    if (!argv == !json_get(arguments, "command"))
        return error_set(err, EINVAL, "Give either 'command' (a shell line) or 'argv', not %s",
                         argv ? "both" : "neither");
    if (argv && !json_length(json_first(argv)))
        return error_set(err, EINVAL, "Argument 'argv' must start with the name of a program");
    return executor_check_context(arguments, err);
}

static const struct argument arguments[] = {
    {"command", ARGUMENT_TEXT, .description = "A shell line", .language = LANGUAGE_SHELL},
    {"argv", ARGUMENT_TEXTS, .description = "Instead: a program and its arguments, with no shell"},
    {"cwd", ARGUMENT_TEXT},
    {"env", ARGUMENT_VARIABLES},
    {"stdin", ARGUMENT_STRING, .takes_json = true},
    {"timeout", ARGUMENT_SECONDS, .description = "Seconds"},
    {"context", ARGUMENT_TEXT, .description = "Calls with the same name share a shell"},
    {"background", ARGUMENT_BOOLEAN, .needs_background = true,
     .description = "Keep it running after this call, as a server or a long build; see `process`"},
    {"tty", ARGUMENT_BOOLEAN, .needs_background = true,
     .description = "Run it in the background on a terminal, for a REPL, a debugger or a prompt"},
    {"wait", ARGUMENT_WAIT, .needs_background = true,
     .description = "Seconds before a background call answers; default 1"},
    {0},
};

const struct tool run_command_tool = {
    .name = "run_command",
    .description = "Run a command in the sandbox, in /workspace.",
    .arguments = arguments,
    .traits = TOOL_DESTRUCTIVE,
    .subject = "command",
    .other_subject = "argv",
    .repair = repair,
    .check = check,
    .start = executor_start,
    .operation = "command",
    .body = "stdin",
    .runs_code = true,
    .exit_code_is_answer = true,
};
