/* The guest fetches and reads the page, through the proxy like any other code. */
#include <errno.h>

#include "daemon/run/executor.h"
#include "daemon/schema/tool.h"

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    if (json_length(json_get(arguments, "encoding")) && json_true(json_get(arguments, "render")))
        return error_set(
            err, EINVAL,
            "Give 'encoding' or 'render', not both: with 'render', the browser decodes the page");
    return 0;
}

const struct tool web_fetch_tool = {
    .name = "web_fetch",
    .description = "Read a web page as Markdown with its links.",
    .arguments =
        (const struct argument[]){
            {"url", ARGUMENT_TEXT, .required = true},
            {"selector", ARGUMENT_TEXT, .description = "CSS; keeps only what matches"},
            {"render", ARGUMENT_BOOLEAN, .description = "Run the page's JavaScript first"},
            {"offset", ARGUMENT_COUNT, .description = "First line, from 1"},
            {"encoding", ARGUMENT_TEXT, .description = "If the page declares none, or a wrong one"},
            {0},
        },
    .traits = TOOL_READ_ONLY | TOOL_OPEN_WORLD,
    .subject = "url",
    .check = check,
    .start = executor_start,
    .operation = "fetch",
};
