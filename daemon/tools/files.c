/* The file tools. The guest does all their work: the daemon opens no path that an agent names. */
#include <errno.h>
#include <string.h>

#include "daemon/run/executor.h"
#include "daemon/schema/tool.h"

#define PATH                                                                                       \
    {                                                                                              \
        "path", ARGUMENT_TEXT, .required = true                                                    \
    }

const struct tool read_file_tool = {
    .name = "read_file",
    .description = "Read a page of a text file, or view an image, in /workspace.",
    .arguments =
        (const struct argument[]){
            PATH,
            {"offset", ARGUMENT_COUNT, .description = "First line, from 1"},
            {"limit", ARGUMENT_COUNT, .description = "Lines"},
            {"encoding", ARGUMENT_TEXT},
            {0},
        },
    .traits = TOOL_READ_ONLY,
    .subject = "path",
    .start = executor_start,
    .operation = "read",
};

const struct tool write_file_tool = {
    .name = "write_file",
    .description = "Create or replace a file in /workspace, making its folders.",
    .arguments =
        (const struct argument[]){
            PATH,
            {"content", ARGUMENT_STRING, .required = true, .takes_json = true},
            {"encoding", ARGUMENT_TEXT, .description = "Python codec, or base64"},
            {"append", ARGUMENT_BOOLEAN},
            {0},
        },
    .traits = TOOL_DESTRUCTIVE,
    .subject = "path",
    .start = executor_start,
    .operation = "write",
    .body = "content",
};

/* A "*** Begin Patch" block names its file, so models leave `path` out. The guest refuses a block
 * that changes any file but `path`. */
static void repair_edit(struct json *arguments)
{
    static const char *const headers[] = {"\n*** Update File: ", "\n*** Add File: "};
    const char *diff = json_get_string(arguments, "diff");
    for (size_t i = 0; diff && i < COUNT_OF(headers); i++) {
        const char *header = strstr(diff, headers[i]);
        if (header && !json_length(json_get(arguments, "path"))) {
            const char *name = header + strlen(headers[i]);
            json_set(arguments, "path", json_new_bytes(name, strcspn(name, "\r\n")));
        }
    }
}

static int check_edit(const struct tool *tool, const struct json *arguments, struct error *err)
{
    const struct json *old = json_get(arguments, "old");
    const struct json *new = json_get(arguments, "new");
    if (json_get(arguments, "diff") ? old || new : !old || !new)
        return error_set(err, EINVAL, "Give either 'old' and 'new', or 'diff' alone");
    if (old && !json_length(old))
        return error_set(err, EINVAL, "Argument 'old' is empty; give the text to replace");
    return 0;
}

const struct tool edit_file_tool = {
    .name = "edit_file",
    .description = "Change a text file in /workspace: replace the literal text old with new, or "
                   "apply a unified diff.",
    .arguments =
        (const struct argument[]){
            PATH,
            {"old", ARGUMENT_STRING, .description = "Must match once, unless all is set",
             .keeps_empty_unless = "diff"},
            {"new", ARGUMENT_STRING, .keeps_empty_unless = "diff"},
            {"all", ARGUMENT_BOOLEAN},
            {"diff", ARGUMENT_STRING},
            {"encoding", ARGUMENT_TEXT},
            {0},
        },
    .traits = TOOL_DESTRUCTIVE,
    .subject = "path",
    .repair = repair_edit,
    .check = check_edit,
    .start = executor_start,
    .operation = "edit",
};

const struct tool move_file_tool = {
    .name = "move_file",
    .description = "Move or rename a file or folder in /workspace. It never overwrites.",
    .arguments = (const struct argument[]){PATH, {"to", ARGUMENT_TEXT, .required = true}, {0}},
    .traits = TOOL_DESTRUCTIVE,
    .subject = "path",
    .start = executor_start,
    .operation = "move",
};

const struct tool delete_file_tool = {
    .name = "delete_file",
    .description = "Delete a file or folder in /workspace.",
    .arguments = (const struct argument[]){PATH, {"recursive", ARGUMENT_BOOLEAN}, {0}},
    .traits = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .subject = "path",
    .deletes_tree_if = "recursive",
    .start = executor_start,
    .operation = "delete",
};
