/* The hook only rewrites. All that may fail or wait is left to `sandbox-shell run`, since a client
 * runs the command as it was if its hook takes too long. */
#include <errno.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/complain.h"
#include "client/foreground.h"
#include "client/hook/claude_rules.h"
#include "client/hook/codex.h"
#include "client/hook/dialects.h"
#include "client/hook/line.h"
#include "client/hook/session_root.h"

#define EXIT_BLOCK 2  /* the one status that makes every client stop the command */
#define PATIENCE   20 /* seconds; less than any client's */

static int read_event(struct json **event, struct error *err)
{
    autobuf struct buf text = {0};
    if (foreground_read("-", &text, err) < 0 ||
        json_parse(buf_text(&text), text.length, event, err) < 0)
        return error_wrap(err, -EBADMSG, "cannot read the hook's input");
    if (!json_is_text(json_get(json_get(*event, "tool_input"), "command")))
        return error_set(err, EBADMSG, "tool_input.command is missing, not a string, or has a NUL");
    return 0;
}

/* Where the client started, which a command's `cd` does not change. */
static const char *start_folder(const struct dialect *dialect, const struct json *event)
{
    const char *named =
        dialect->project_variable ? paths_variable(dialect->project_variable) : NULL;
    return named ? named : json_get_string(event, "cwd");
}

static const char *session_of(const struct json *event)
{
    const char *cursors = json_get_string(event, "conversation_id");
    return cursors ? cursors : json_get_string(event, "session_id");
}

static int add_workspace(struct strv *words, const struct options *options, const char *start,
                         const char *session, struct error *err)
{
    static const char *const passed_on[] = {"--profile", "--workspace", "--keep", "--mount"};
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        JSON_FOREACH (value, options_get_all(options, passed_on[i]))
            STRV_ADD(words, passed_on[i], json_string(value));
    if (options_get(options, "--workspace"))
        return 0;
    autofree char *found = project_find(start);
    if (!found)
        return error_set(err, ENOENT, "the client's folder %s does not exist", start);
    if (project_check_links(start, found, err) < 0)
        return -EPERM;
    autofree char *project = session_root_settle(session, start, found, err);
    if (!project)
        return -EIO;
    autofree char *bare = connection_workspace_folder(project);
    STRV_ADD(words, "--workspace");
    strv_printf(words, "%s%s", project, text_equal(bare, project) ? "" : ":rw");
    return 0;
}

static bool is_background(const struct dialect *dialect, const struct json *event)
{
    const char *flag = dialect->background_flag;
    const char *tool = dialect->background_tool;
    return (flag && json_true(json_get(json_get(event, "tool_input"), flag))) ||
           (tool && text_equal(json_get_string(event, "tool_name"), tool));
}

static int rewrite(const struct options *options, const struct json *event, struct json **answer,
                   struct error *err)
{
    const struct dialect *dialect = options->action->how;
    const char *command = json_get_string(json_get(event, "tool_input"), "command");
    const char *start = start_folder(dialect, event);
    autofree char *program = line_program();
    if (!start)
        return error_set(err, EBADMSG, "the hook's input has no cwd");
    if (!program)
        return error_set(err, ENOENT, LINE_PROGRAM " cannot find its own file");
    autostrv struct strv words = {0};
    STRV_ADD(&words, program, "run");
    if (dialect == &dialects_codex)
        STRV_ADD(&words, CODEX_OPTION);
    if (add_workspace(&words, options, start, session_of(event), err) < 0)
        return -ENOENT;
    bool background = is_background(dialect, event);
    bool follows_cd = dialect->keeps_cwd && !background && line_may_change_cwd(command);
    if (background || follows_cd)
        STRV_ADD(&words, background ? "--background" : "--print-cwd");
    STRV_ADD(&words, "--", command);

    autofree char *line = follows_cd             ? line_with_cd(&words)
                          : dialect->judges_eval ? line_with_command_shown(&words, command)
                                                 : line_of_words(&words);
    struct json *input = json_copy(json_get(event, "tool_input"));
    json_set_string(input, "command", line);
    *answer = dialect->answer(input);
    return dialect == &dialects_claude_code ? claude_rules_apply(start, command, *answer, err) : 0;
}

static int run(const struct options *options)
{
    alarm(PATIENCE);
    autojson struct json *event = NULL;
    autojson struct json *answer = NULL;
    struct error err;
    if (read_event(&event, &err) < 0 || rewrite(options, event, &answer, &err) < 0) {
        complain("the command was not run: %s", err.text);
        return EXIT_BLOCK;
    }
    return verb_print_json(answer) ? EXIT_BLOCK : 0;
}

const struct verb hook_verb = {
    .name = "hook",
    .summary = "Rewrite a client's shell command to run in the sandbox",
    .details =
        "A client runs this, once `sandboxctl install CLIENT --shell` has set it up. It reads\n"
        "the client's event on standard input, and exits with 2 to stop the command.\n",
    .words = "CLIENT",
    .actions = dialects_table,
    .options = (const struct option_row[]){WORKSPACE_OPTIONS, {0}},
    .examples = "  sandbox-shell hook claude-code < event.json\n",
    .run = run,
};
