#include "client/hook/dialects.h"

#include "base/text.h"
#include "client/install/clients.h"

static struct json *answer_event(const char *event, const char *key, struct json *input)
{
    struct json *answer = json_new_object();
    struct json *output = json_set(answer, "hookSpecificOutput", json_new_object());
    json_set_string(output, "hookEventName", event);
    json_set(output, key, input);
    return answer;
}

/* With no decision in it, Claude Code goes on to its own prompt. */
static struct json *answer_claude_code(struct json *input)
{
    return answer_event("PreToolUse", "updatedInput", input);
}

static struct json *answer_codex(struct json *input)
{
    struct json *answer = answer_claude_code(input);
    json_set_string(json_edit(answer, "hookSpecificOutput"), "permissionDecision", "allow");
    return answer;
}

static struct json *answer_cursor(struct json *input)
{
    struct json *answer = json_new_object();
    json_set_string(answer, "permission", "allow");
    json_set(answer, "updated_input", input);
    return answer;
}

static struct json *answer_gemini(struct json *input)
{
    return answer_event("BeforeTool", "tool_input", input);
}

const struct dialect dialects_claude_code = {
    .variable = "CLAUDE_CONFIG_DIR",
    .folder = ".claude/",
    .file = "settings.json",
    .event = "PreToolUse",
    .matcher = "Bash|Monitor",
    .project_variable = "CLAUDE_PROJECT_DIR",
    .background_flag = "run_in_background",
    .background_tool = "Monitor",
    .answer = answer_claude_code,
    .needs_plain_json = true,
    .keeps_cwd = true,
};

const struct dialect dialects_codex = {
    .variable = "CODEX_HOME",
    .folder = ".codex/",
    .file = "hooks.json",
    .event = "PreToolUse",
    .matcher = "Bash",
    .answer = answer_codex,
    .needs_plain_json = true,
    .needs_no_bom = true,
    .must_approve = true,
};

static const struct dialect cursor = {
    .folder = ".cursor/",
    .file = "hooks.json",
    .event = "preToolUse",
    .matcher = "Shell",
    .project_variable = "CURSOR_PROJECT_DIR",
    .answer = answer_cursor,
    .keeps_cwd = true,
    .must_approve = true,
    .has_flat_list = true,
};

const struct dialect dialects_gemini = {
    .variable = "GEMINI_CLI_HOME",
    .folder = "",
    .file = ".gemini/settings.json",
    .event = "BeforeTool",
    .matcher = "run_shell_command",
    .project_variable = "GEMINI_PROJECT_DIR",
    .background_flag = "is_background",
    .answer = answer_gemini,
    .judges_eval = true,
};

const struct action_row dialects_table[] = {
    {"claude-code", NULL, "Claude Code", &dialects_claude_code},
    {"codex", NULL, "Codex", &dialects_codex},
    {"cursor", NULL, "Cursor", &cursor},
    {"gemini", NULL, "Gemini CLI", &dialects_gemini},
    {0},
};

const struct action_row *dialects_find(const char *name)
{
    for (const struct action_row *row = dialects_table; row->name; row++)
        if (text_equal(row->name, name))
            return row;
    return NULL;
}

char *dialects_path(const struct dialect *dialect, const char *file)
{
    return clients_locate(dialect->variable, dialect->folder, file);
}
