/* Every tool, in the order of tools/list. */
#include "daemon/schema/tool.h"

/* clang-format off */
#define EACH_TOOL(X) \
    X(run_python) X(run_command) X(process) \
    X(read_file) X(write_file) X(edit_file) X(list_files) X(move_file) X(delete_file) \
    X(search_files) X(undo) \
    X(web_fetch) X(web_search) \
    X(kb_write) X(kb_read) X(kb_search) X(kb_delete)
/* clang-format on */

#define DECLARE(name) extern const struct tool name##_tool;
#define ADDRESS(name) &name##_tool,

EACH_TOOL(DECLARE)

const struct tool *const tools[] = {EACH_TOOL(ADDRESS) NULL};
