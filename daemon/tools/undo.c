#include "daemon/run/undo_run.h"
#include "daemon/schema/tool.h"

const struct tool undo_tool = {
    .name = "undo",
    .description =
        "Put back the files in /workspace that one of your earlier calls changed. If any "
        "has been changed since, nothing is done. An undo can be undone too.",
    .arguments =
        (const struct argument[]){
            {"run", ARGUMENT_COUNT, .required = true, .description = "From that call's result"},
            {0},
        },
    .traits = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .start = undo_run_for_agent,
};
