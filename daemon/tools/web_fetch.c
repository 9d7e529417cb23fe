/* The guest fetches and reads the page, through the proxy like any other code. */
#include "daemon/executor.h"
#include "daemon/tool.h"

const struct tool web_fetch_tool = {
    .name = "web_fetch",
    .description = "Read a web page as Markdown with its links. Only allowed hosts can be reached.",
    .arguments =
        (const struct argument[]){
            {"url", ARGUMENT_TEXT, .required = true},
            {"selector", ARGUMENT_TEXT, .description = "CSS; keeps only what matches"},
            {"render", ARGUMENT_BOOLEAN, .description = "Run the page's JavaScript first"},
            {"offset", ARGUMENT_COUNT, .description = "First line, from 1"},
            {0},
        },
    .traits = TOOL_READ_ONLY | TOOL_OPEN_WORLD,
    .subject = "url",
    .start = executor_start,
    .operation = "fetch",
};
