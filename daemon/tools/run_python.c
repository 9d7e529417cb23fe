#include "daemon/run/executor.h"
#include "daemon/schema/tool.h"

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    return executor_check_context(arguments, err);
}

static const struct argument arguments[] = {
    {"code", ARGUMENT_STRING, .required = true, .language = LANGUAGE_PYTHON},
    {"timeout", ARGUMENT_SECONDS, .description = "Seconds"},
    {"servers", ARGUMENT_TEXTS, .description = "MCP servers that the code may call"},
    {"context", ARGUMENT_TEXT, .description = "Calls that give the same name share variables"},
    {"stdin", ARGUMENT_STRING, .takes_json = true},
    /* These make it run as `python3 FILE ARG...` does. */
    {"script_argv", ARGUMENT_TEXTS, .unlisted = true},
    {"script_path", ARGUMENT_TEXT, .unlisted = true},     /* of the file, if it is in /workspace */
    {"script_bytes", ARGUMENT_BOOLEAN, .unlisted = true}, /* each character of `code` is a byte */
    {0},
};

const struct tool run_python_tool = {
    .name = "run_python",
    .description = "Run Python in a sandbox. Returns output, the last expression and matplotlib "
                   "figures. Variables last only in a context. Find MCP tools: `await "
                   "runtime.search_tool_docs(query, "
                   "detail='full')`; call `await mcp_<serverAlias>.<toolAlias>(**args)`. More: "
                   "runtime.capability_summary()",
    .arguments = arguments,
    .traits = TOOL_DESTRUCTIVE,
    .subject = "code",
    .check = check,
    .start = executor_start,
    .operation = "python",
    .body = "code",
    .runs_code = true,
    .compactable = true,
    .calls_servers = true,
};
