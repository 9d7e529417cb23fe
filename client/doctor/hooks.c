#include "client/doctor/hooks.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "client/doctor/probe.h"
#include "client/hook/claude_rules.h"
#include "client/hook/codex.h"
#include "client/hook/gemini.h"
#include "client/hook/line.h"
#include "client/hook/own_files.h"
#include "client/hook/settings.h"
#include "client/project.h"

#define SETTINGS_MAX (16 * MIB)

static int check_claude_code(const char *own, struct error *err)
{
    autofree char *project = project_find(".");
    autostrv struct strv paths = {0};
    claude_rules_list_files(project ? project : ".", &paths);
    STRV_FOREACH (path, &paths) {
        autojson struct json *settings = NULL;
        json_parse_file(path, &settings, NULL);
        if (settings_find_switch(settings) ||
            (!text_equal(path, own) && json_true(json_get(settings, "allowManagedHooksOnly"))))
            return error_set(err, EPERM, "%s turns hooks off", path);
    }
    return 0;
}

static int check_own_files(const struct dialect *dialect, const char *program, const char *line,
                           struct error *err)
{
    autojson struct json *files = own_files_list(dialect, program, line);
    JSON_FOREACH (own, files) {
        autofree char *path = dialects_path(dialect, json_key(own));
        autobuf struct buf text = {0};
        file_read(path, SETTINGS_MAX, &text);
        if (!text_equal(buf_text(&text), json_string(own)))
            return error_set(err, ENOENT, "%s is missing, or has been changed", path);
    }
    return 0;
}

static int check(const struct action_row *client, const char *path,
                 const struct hook_setting *found, struct error *err)
{
    const struct dialect *dialect = client->how;
    autofree char *program = line_hook_program(found->line, client->name);
    if (access(program, X_OK) < 0)
        return error_errno(err, "every command is refused, since it cannot run %s", program);
    if (!line_fails_closed(found->line) ||
        !text_equal(json_get_string(found->item, "matcher"), dialect->matcher))
        return error_set(err, EINVAL, "it has been changed in %s", path);
    if (check_own_files(dialect, program, found->line, err) < 0)
        return -ENOENT;
    if (dialect == &dialects_codex && !codex_trusts(path, found->index))
        return error_set(err, EPERM, "it is off or not trusted; " CODEX_TRUST_ADVICE);
    if (dialect == &dialects_gemini)
        return gemini_check(found->line, err);
    return dialect == &dialects_claude_code ? check_claude_code(path, err) : 0;
}

static bool check_client(struct json *checks, const struct action_row *client)
{
    const struct dialect *dialect = client->how;
    autofree char *path = dialects_path(dialect, dialect->file);
    autofree char *mark = mem_printf(" hook %s ", client->name);
    autobuf struct buf text = {0};
    if (file_read(path, SETTINGS_MAX, &text) < 0 || !strstr(buf_text(&text), mark))
        return true;
    autohook struct hook_setting found = {0};
    struct error err;
    int result = settings_find_hook(client, &text, &found, &err);
    if (result == 0 && found.line)
        result = settings_check_heeded(dialect, buf_text(&text), &err);
    if (result < 0)
        error_wrap(&err, result, "%s", path);
    else if (!found.line)
        return true;
    else
        result = check(client, path, &found, &err);
    autofree char *detail =
        result < 0 ? mem_printf("%s's shell hook is not in force: %s", client->help, err.text)
                   : mem_printf("%s's shell commands go through the sandbox", client->help);
    autofree char *fix =
        mem_printf("mend that, or run `sandboxctl install %s --shell` again", client->name);
    probe_report(checks, "shell", result < 0 ? "failed" : "ok", detail, result < 0 ? fix : NULL);
    return result == 0;
}

bool hooks_check(struct json *checks)
{
    bool sound = true;
    for (const struct action_row *client = dialects_table; client->name; client++)
        sound &= check_client(checks, client);
    return sound;
}
