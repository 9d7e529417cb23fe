#include "daemon/run/executor.h"
#include "daemon/schema/tool.h"

const struct tool list_files_tool = {
    .name = "list_files",
    .description = "List a folder in /workspace, with sizes in bytes.",
    .arguments =
        (const struct argument[]){
            {"path", ARGUMENT_TEXT},
            {"pattern", ARGUMENT_TEXT, .description = "A glob, like *.py"},
            {"recursive", ARGUMENT_BOOLEAN},
            {"all", ARGUMENT_BOOLEAN, .description = "Also what git ignores"},
            {0},
        },
    .traits = TOOL_READ_ONLY,
    .subject = "path",
    .start = executor_start,
    .operation = "list",
};
