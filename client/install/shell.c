#include "client/install/shell.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "client/complain.h"
#include "client/hook/codex.h"
#include "client/hook/line.h"
#include "client/hook/own_files.h"
#include "client/hook/settings.h"
#include "client/install/rewrite.h"
#include "client/table.h"
#include "client/verb.h"

enum mode {
    MODE_CHECK,
    MODE_DRY_RUN,
    MODE_WRITE,
};

static enum mode mode_of(const struct options *options)
{
    return options_get(options, "--dry-run") ? MODE_DRY_RUN : MODE_WRITE;
}

static char *make_line(const char *program, const char *client, const struct json *entry)
{
    autostrv struct strv words = {0};
    STRV_ADD(&words, program, "hook", client);
    JSON_FOREACH (word, json_get(entry, "args"))
        STRV_ADD(&words, json_string(word));
    return line_for_hook(&words);
}

static void print_hook(const struct dialect *dialect, const char *line)
{
    autojson struct json *item = settings_new_hook(dialect, line);
    autofree char *text = json_text(item);
    table_print_line("{\"hooks\": {\"%s\": [%s]}}", dialect->event, text);
}

static int refuse(const struct dialect *dialect, const char *path, const char *line,
                  const struct error *err)
{
    complain("left %s as it is: %s", path, err->text);
    complain("to do it by hand, %s", line ? "merge this line into it:" : "delete the hook from it");
    if (line)
        print_hook(dialect, line);
    return 1;
}

/* With a NULL `line`, removes the hook. */
static int edit_hooks(const struct action_row *client, const char *line, enum mode mode)
{
    const struct dialect *dialect = client->how;
    autofree char *path = dialects_path(dialect, dialect->file);
    autorewrite struct rewrite file = {path};
    autobuf struct buf text = {0};
    struct error err;
    int result = rewrite_open(&file, &err);
    buf_add(&text, buf_text(&file.before), file.before.length);
    if (!line && !strstr(buf_text(&text), " hook "))
        return 0;
    if (result < 0 || settings_set_hook(client, &text, line, &err) < 0)
        return refuse(dialect, path, line, &err);
    if (line && settings_check_heeded(dialect, buf_text(&text), &err) < 0) {
        complain("nothing was changed, since %s would not run a hook in %s: %s", client->help, path,
                 err.text);
        return 1;
    }
    bool is_same = text_equal(buf_text(&text), buf_text(&file.before));
    if (is_same && line && mode != MODE_CHECK)
        table_print_line("nothing to do: the shell hook is already in %s", path);
    if (is_same || mode == MODE_CHECK)
        return 0;
    if (mode == MODE_WRITE && rewrite_commit(&file, &text, &err) < 0)
        return refuse(dialect, path, line, &err);
    static const char *const deeds[2][2] = {{"would remove", "removed"}, {"would add", "added"}};
    table_print_line("%s the shell hook %s %s", deeds[line != NULL][mode == MODE_WRITE],
                     line ? "to" : "from", path);
    if (file.backup)
        table_print_line("the file as it was: %s", file.backup);
    if (line && mode == MODE_DRY_RUN)
        print_hook(dialect, line);
    return 0;
}

static int write_own_file(const struct dialect *dialect, const struct json *own, enum mode mode)
{
    autofree char *path = dialects_path(dialect, json_key(own));
    autorewrite struct rewrite file = {path};
    autobuf struct buf text = {0};
    buf_add_text(&text, json_string(own));
    struct error err;
    int result = rewrite_open(&file, &err);
    if (result == 0 && text_equal(json_string(own), buf_text(&file.before)))
        return 0;
    if (result < 0 || (mode == MODE_WRITE && rewrite_commit(&file, &text, &err) < 0)) {
        complain("left %s as it is: %s", path, err.text);
        return 1;
    }
    table_print_line("%s %s", mode == MODE_WRITE ? "wrote" : "would write", path);
    return 0;
}

/* Gemini CLI warns of an extension's folder that is empty. */
static void remove_empty_folders(const struct dialect *dialect, const char *name)
{
    autofree char *folder = mem_strdup(name);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        autofree char *path = dialects_path(dialect, folder);
        if (rmdir(path) < 0)
            return;
    }
}

static int remove_own_file(const struct dialect *dialect, const char *name, enum mode mode)
{
    autofree char *path = dialects_path(dialect, name);
    if (!file_exists(path))
        return 0;
    if (mode == MODE_WRITE && unlink(path) < 0) {
        complain("cannot remove %s: %s", path, strerror(errno));
        return 1;
    }
    if (mode == MODE_WRITE)
        remove_empty_folders(dialect, name);
    table_print_line("%s %s", mode == MODE_WRITE ? "removed" : "would remove", path);
    return 0;
}

static bool user_agrees(const struct options *options, const struct action_row *client)
{
    complain("%s lets a hook rewrite a command only by approving it. It will no longer ask you "
             "before a shell command, and its own rules for commands will not match. sandboxd's "
             "policy does the asking from then on, through `sandboxctl approvals`.",
             client->help);
    if (client->how == &dialects_codex)
        complain("Commands will run in sandboxd's sandbox in place of Codex's, so they can change "
                 "the project also in Codex's read-only mode.");
    if (options_get(options, "--yes") || options_get(options, "--dry-run"))
        return true;
    char answer[16] = "";
    fputs("Go on? [y/N] ", stderr);
    return fgets(answer, sizeof answer, stdin) &&
           text_is_among(strsep(&(char *){answer}, " \r\n"), " y Y yes Yes ");
}

int shell_prepare(const struct options *options, const struct json *entry)
{
    const struct action_row *client = dialects_find(options->action->name);
    autofree char *program = line_program();
    if (!client)
        return verb_usage("--shell is for claude-code, codex, cursor and gemini; sandboxd has no "
                          "hook for %s",
                          options->action->help);
    if (!program)
        return verb_usage("cannot find " LINE_PROGRAM "; install it beside sandboxctl");
    JSON_FOREACH (word, json_get(entry, "args"))
        if (text_after(json_string(word), "${"))
            return verb_usage("a hook is not given %s; use --project", json_string(word));
    autofree char *line = make_line(program, client->name, entry);
    if (edit_hooks(client, line, MODE_CHECK))
        return 1;
    const struct dialect *dialect = client->how;
    if (!dialect->must_approve || user_agrees(options, client))
        return 0;
    complain("nothing was changed; answer y, or give --yes");
    return 1;
}

int shell_install(const struct options *options, const struct json *entry)
{
    const struct action_row *client = dialects_find(options->action->name);
    autofree char *program = line_program();
    autofree char *line = make_line(program, client->name, entry);
    enum mode mode = mode_of(options);
    autojson struct json *files = own_files_list(client->how, program, line);
    JSON_FOREACH (own, files)
        if (write_own_file(client->how, own, mode))
            return 1;
    if (edit_hooks(client, line, mode))
        return 1;
    if (client->how == &dialects_codex)
        complain("Codex skips a new or changed hook, and runs commands outside sandboxd, until "
                 "you " CODEX_TRUST_ADVICE);
    return 0;
}

int shell_remove(const struct options *options)
{
    const struct action_row *client = dialects_find(options->action->name);
    if (!client)
        return 0;
    if (edit_hooks(client, NULL, mode_of(options)))
        return 1;
    autojson struct json *files = own_files_list(client->how, "", "");
    JSON_FOREACH (own, files)
        if (remove_own_file(client->how, json_key(own), mode_of(options)))
            return 1;
    return 0;
}
