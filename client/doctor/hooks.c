#include "client/doctor/hooks.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "client/doctor/probe.h"
#include "client/hook/claude_rules.h"
#include "client/hook/codex.h"
#include "client/hook/line.h"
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

static int check_codex(const char *path, size_t index, const char *program, struct error *err)
{
    autofree char *rules_path = dialects_path(&dialects_codex, CODEX_RULES_FILE);
    autofree char *rules = codex_rules(program);
    autobuf struct buf text = {0};
    file_read(rules_path, SETTINGS_MAX, &text);
    if (!text_equal(buf_text(&text), rules))
        return error_set(err, ENOENT, "%s is missing, or has been changed", rules_path);
    if (!codex_trusts(path, index))
        return error_set(err, EPERM, "it is off or not trusted; " CODEX_TRUST_ADVICE);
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
    if (dialect == &dialects_codex)
        return check_codex(path, found->index, program, err);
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
