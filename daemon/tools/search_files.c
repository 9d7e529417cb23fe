#include "daemon/run/executor.h"
#include "daemon/schema/tool.h"

const struct tool search_files_tool = {
    .name = "search_files",
    .description = "Search the text files in /workspace. Gives path:line:text.",
    .arguments =
        (const struct argument[]){
            {"pattern", ARGUMENT_TEXT, .required = true,
             .description = "A regular expression, as in ripgrep. (?i) ignores case"},
            {"path", ARGUMENT_TEXT, .description = "A folder or a file"},
            {"glob", ARGUMENT_TEXT, .description = "Like *.py, or !*.md to leave files out"},
            {"all", ARGUMENT_BOOLEAN, .description = "Also what git ignores"},
            {0},
        },
    .traits = TOOL_READ_ONLY,
    .subject = "path",
    .start = executor_start,
    .operation = "search",
};
