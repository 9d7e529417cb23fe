/* The files and lines that come from a user, a project or a client's hook. The input's first byte
 * says which reader the rest is for. */
#include <ctype.h>

#include "base/text.h"
#include "client/batch/job.h"
#include "client/hook/claude_rules.h"
#include "client/hook/line.h"
#include "client/hook/settings.h"
#include "client/kb/gitignore.h"
#include "client/kb/key_files.h"
#include "client/kb/reading.h"
#include "daemon/upstream/env_file.h"
#include "db/kb_passages.h"
#include "db/kb_uri.h"
#include "folder/git.h"
#include "folder/survey.h"
#include "history/exclusions.h"
#include "pool/toolchains_git.h"
#include "proto/toml.h"
#include "tests/fuzz/fuzz.h"

#define HOOK "/bin/" LINE_PROGRAM " hook "

/* Returns a copy of the first line, and takes it off the input. */
static char *take_line(const char **data, size_t *size)
{
    size_t length = strcspn(*data, "\n");
    char *line = mem_copy(*data, length);
    length += length < *size;
    *data += length;
    *size -= length;
    return line;
}

static bool is_ignored(const char *rules, size_t size, const char *path, bool is_folder)
{
    struct gitignore ignore = {0};
    fuzz_put_file(".gitignore", rules, size);
    HOLDS(gitignore_enter(&ignore, fuzz_folder(), NULL) == 0);
    bool matches = gitignore_matches(&ignore, path, is_folder);
    gitignore_leave(&ignore, fuzz_folder());
    HOLDS(!gitignore_matches(&ignore, path, is_folder));
    gitignore_free(&ignore);
    return matches;
}

/* A path, and then rules. The last rule that matches decides. */
static void check_gitignore(const char *data, size_t size)
{
    autofree char *name = take_line(&data, &size);
    autofree char *path = mem_printf("%s/%s", fuzz_folder(), name);
    bool as_file = is_ignored(data, size, path, false);
    HOLDS(!as_file || memchr(data, '!', size) || is_ignored(data, size, path, true));
    if (!name[strspn(name, "/")] || !fuzz_is_utf8(data, size))
        return;
    autofree char *all = mem_printf("%s\n*", data);
    autofree char *none = mem_printf("%s\n!*", data);
    HOLDS(is_ignored(all, strlen(all), path, false));
    HOLDS(!is_ignored(none, strlen(none), path, false));
}

/* A glob of `hide`, and a path. What is beneath a hidden path, or at its end, is hidden too. */
static void check_hide(const char *data, size_t size)
{
    autofree char *glob = take_line(&data, &size);
    autojson struct json *globs = json_new_array();
    json_append(globs, json_new_string(glob));
    autofree char *beneath = mem_printf("%s/a", data);
    autofree char *deeper = mem_printf("a/%s", data);
    survey_is_candidate(&(struct survey_rules){.protect = globs, .hide = globs}, data);
    HOLDS(!exclusions_is_hidden(globs, data) ||
          (exclusions_is_hidden(globs, beneath) && exclusions_is_hidden(globs, deeper)));
}

static void check_git_identity(const char *data, size_t size)
{
    const char *values = memchr(data, '=', size);
    if (values && strchr(values, '/')) /* an include would lead out of our folder */
        return;
    autojson struct json *user = json_new_object();
    json_set_string(user, "HOME", fuzz_folder());
    fuzz_put_file(".gitconfig", data, size);
    autojson struct json *identity = toolchains_git_identity(user, "/work/a");
    JSON_FOREACH (member, identity)
        HOLDS(text_is_among(json_key(member), " name email ") &&
              !strchr(json_string(member), '\n'));
}

/* A harmless config names no hooks and no other file, and hides no line that is added to it. */
static void check_git_config(const char *data, size_t size)
{
    autostrv struct strv named = {0};
    autofree char *longer = mem_printf("%s\n\n[core]\nhooksPath = added\n", data);
    autofree char *work_tree = git_config_work_tree(data);
    git_config_paths(data, &named, &named);
    HOLDS(!git_config_is_harmless(longer, 1));
    if (git_config_is_harmless(data, 1)) {
        HOLDS(!named.count && (!work_tree || (*work_tree != '/' && !strstr(work_tree, "../.."))));
        git_config_paths(longer, &named, &named);
        HOLDS(strv_contains(&named, "added"));
    }
    check_git_identity(data, size);
}

/* An error names the file, and shows nothing of it. */
static void check_env_file(const char *data, size_t size)
{
    autofree char *path = mem_printf("%s/.env", fuzz_folder());
    autojson struct json *env = json_new_object();
    struct error err = {""};
    fuzz_put_file(".env", data, size);
    HOLDS(env_file_read(path, env, &err) == 0 ||
          (strstr(err.text, path) && !strstr(err.text, "hunter2")));
    JSON_FOREACH (variable, env)
        HOLDS(json_is_text(variable) && *json_key(variable) && !strchr(json_key(variable), '='));
}

static void check_toml(const char *data, size_t size)
{
    autotoml struct toml_reader reader = {data};
    for (const char *before = data; toml_read(&reader); before = reader.at) {
        HOLDS(before <= reader.line && reader.line < reader.at && reader.at <= data + size);
        HOLDS(!reader.value || (reader.line < reader.value && reader.value_end <= reader.at));
        autojson struct json *value = reader.value ? toml_decode(reader.value) : json_new_null();
        fuzz_check_round_trip(value);
    }
}

/* A file for the knowledge base. Its passages are whole characters, in order. */
static void check_document(const char *data, size_t size)
{
    autobuf struct buf file = {0};
    autobuf struct buf text = {0};
    buf_add(&file, data, size);
    if (reading_add_text(&text, &file, NULL, NULL) < 0)
        return;
    const char *start = buf_text(&text);
    HOLDS(fuzz_is_utf8(start, text.length) && strcspn(start, "\r") == text.length);
    key_files_match_text(start);
    key_files_match_name(start);
    autojson struct json *links = reading_links(KB_URI_ROOT "a/b/c.md", start);
    JSON_FOREACH (link, links)
        HOLDS(kb_uri_check_document(json_string(link), NULL) == 0);
    struct kb_passages passages = {start, start + text.length};
    for (const char *done = start; kb_passages_next(&passages);
         done = passages.text + passages.length)
        HOLDS(passages.text >= done && passages.text + passages.length <= passages.end &&
              fuzz_is_utf8(passages.text, passages.length));
}

/* Splits a line as a shell does. Outside single quotes, nothing has a meaning but a space. */
static void split_as_shell(const char *line, struct strv *words)
{
    autobuf struct buf word = {0};
    for (char quote = 0;; line++) {
        if (!quote && (!*line || *line == ' ')) {
            STRV_ADD(words, buf_text(&word));
            buf_truncate(&word, 0);
            if (!*line)
                return;
        } else if (*line == quote) {
            quote = 0;
        } else if (!quote && strchr("'\"", *line)) {
            quote = *line;
        } else {
            bool is_plain = isalnum((unsigned char)*line) || strchr("_-./:", *line);
            HOLDS(*line && (quote == '\'' || is_plain || (quote && *line == '\'')));
            buf_add_char(&word, *line);
        }
    }
}

static bool is_denied(const char *rule, const char *command)
{
    autojson struct json *settings = json_new_object();
    struct json *permissions = json_set(settings, "permissions", json_new_object());
    json_append(json_set(permissions, "deny", json_new_array()), json_new_string(rule));
    autofree char *text = json_text(settings);
    fuzz_put_file(".claude/settings.json", text, strlen(text));
    setenv(dialects_claude_code.variable, fuzz_folder(), true);
    autojson struct json *answer = dialects_claude_code.answer(json_new_object());
    HOLDS(claude_rules_apply(fuzz_folder(), command, answer, NULL) == 0);
    return text_equal(json_get_string(json_first(answer), "permissionDecision"), "deny");
}

/* A rule of the user's, and a command. That stays one word, and cannot hide the next command. */
static void check_hook(const char *data, size_t size)
{
    autofree char *rule = take_line(&data, &size);
    autostrv struct strv words = {0};
    autostrv struct strv back = {0};
    STRV_ADD(&words, rule, data);
    autofree char *line = line_of_words(&words);
    split_as_shell(line, &back);
    HOLDS(back.count == 2 && text_equal(back.items[0], rule) && text_equal(back.items[1], data));

    autofree char *longer = mem_printf("%s\ncd / && git push -f", data);
    is_denied(rule, data);
    HOLDS(is_denied("Bash(git push:*)", longer) && line_may_change_cwd(longer));
}

/* A client's settings. Our hook is found once it is set, and the others stay. */
static void check_settings(const char *data, size_t size)
{
    for (const struct action_row *client = dialects_table; client->name; client++) {
        autofree char *line = mem_printf(HOOK "%s", client->name);
        autobuf struct buf text = {0};
        autohook struct hook_setting before = {0};
        autohook struct hook_setting set = {0};
        autohook struct hook_setting removed = {0};
        buf_add(&text, data, size);
        if (settings_find_hook(client, &text, &before, NULL) < 0)
            continue;
        settings_check_heeded(client->how, data, NULL);
        if (settings_set_hook(client, &text, line, NULL) < 0)
            continue;
        size_t others = json_length(before.list) - (before.item != NULL);
        HOLDS(settings_find_hook(client, &text, &set, NULL) == 0 && text_equal(set.line, line));
        HOLDS(json_length(set.list) == others + 1);
        HOLDS(settings_set_hook(client, &text, NULL, NULL) == 0);
        HOLDS(settings_find_hook(client, &text, &removed, NULL) == 0);
        HOLDS(json_length(removed.list) == others);
    }
}

/* A line of a batch writes files, and then runs one program. */
static void check_batch(const char *data, size_t size)
{
    struct batch_job job = {0};
    struct error err = {""};
    if (batch_job_parse(&job, &(struct line){data, size}, 0, &err) < 0)
        HOLDS(*err.text && !job.calls);
    JSON_FOREACH (call, job.calls) {
        fuzz_check_round_trip(call);
        HOLDS(text_after(json_get_string(call, "name"), json_next(call) ? "write_file" : "run_"));
        HOLDS(json_double(json_get(json_get(call, "arguments"), "timeout"), 1) > 0);
    }
    batch_job_free(&job);
}

void fuzz_files(const char *data, size_t size)
{
    static const struct fuzz_choice checks[] = {
        {'i', check_gitignore},  {'p', check_hide},
        {'g', check_git_config}, {'e', check_env_file},
        {'t', check_toml},       {'k', check_document},
        {'h', check_hook},       {'s', check_settings},
        {'b', check_batch},      {0},
    };
    fuzz_choose(checks, data, size);
}
