#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/cgroup_warning.h"
#include "client/complain.h"
#include "client/inspect.h"
#include "client/install/clients.h"
#include "client/install/entry.h"
#include "client/install/rewrite.h"
#include "client/install/shell.h"
#include "client/mount_option.h"
#include "client/table.h"
#include "client/verb.h"

#define DEFAULT_NAME "sandbox"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

struct job {
    const char *title; /* the client's */
    const struct syntax *syntax;
    struct address address;
    struct json *entry; /* NULL to remove it */
    bool dry_run;
    bool was_there;
    struct strv options; /* all that an entry which was there has now */
};

/* Sets the members that differ from those of `old`. */
static int set_members(const struct job *job, const struct json *old, struct buf *text,
                       struct error *err)
{
    JSON_FOREACH (member, job->entry) {
        const struct json *was = json_get(old, json_key(member));
        if (!(was && json_equal(was, member)) &&
            job->syntax->set(text, job->address, member, err) < 0)
            return -EBADMSG;
    }
    return 0;
}

static int edit(struct job *job, struct buf *text, struct error *err)
{
    if (strlen(buf_text(text)) < text->length)
        return error_set(err, EILSEQ, "it is UTF-16, or not text; save it as UTF-8");
    autojson struct json *old = NULL;
    int result = job->syntax->read(buf_text(text), job->address, &old, err);
    if (result < 0)
        return result;
    job->was_there = old;
    if (old && !entry_is_ours(old))
        return error_set(err, EEXIST, "its server \"%s\" is not sandbox-mcp; give another --name",
                         job->address.name);
    if (!job->entry) {
        if (old)
            job->syntax->remove(text, job->address);
        return 0;
    }
    if (entry_inherit(job->entry, old, err) < 0)
        return -EINVAL;
    if (json_get(old, "args"))
        JSON_FOREACH (word, json_get(json_get(job->entry, "args") ? job->entry : old, "args"))
            if (json_is_text(word))
                STRV_ADD(&job->options, json_string(word));
    return set_members(job, old, text, err);
}

/* Earlier options stay, and may give the agent more than the ones that were just typed. */
static void print_options(const struct job *job)
{
    autofree char *line = strv_join(&job->options, " ");
    if (job->options.count)
        table_print_line("it has the options %s; to drop any, use --remove first", line);
}

/* Prints the entry as it would appear in an otherwise empty file. */
static void print_entry(const struct job *job)
{
    autobuf struct buf text = {0};
    autostrv struct strv lines = {0};
    set_members(job, NULL, &text, NULL);
    strv_split(&lines, buf_text(&text), "\n");
    STRV_FOREACH (line, &lines)
        table_print_line("%s", line);
}

static int refuse(const struct job *job, const char *path, int result, const struct error *err)
{
    complain("left %s as it is: %s", path, err->text);
    if (result == -EEXIST)
        return 1;
    if (job->entry)
        complain("to do it by hand, merge these lines into it:");
    else
        complain("to do it by hand, delete \"%s\" from its %s", job->address.name,
                 job->address.section);
    print_entry(job);
    return 1;
}

static void report(const struct job *job, const struct rewrite *file)
{
    static const char *const deeds[][3] = {
        {"removed", "would remove", "from"},
        {"added", "would add", "to"},
        {"updated", "would update", "in"},
    };
    const char *const *deed = deeds[job->entry ? 1 + job->was_there : 0];
    table_print_line("%s \"%s\" %s %s", deed[job->dry_run], job->address.name, deed[2], file->path);
    if (file->backup)
        table_print_line("the file as it was: %s", file->backup);
    if (job->dry_run)
        print_entry(job);
    else
        table_print_line("restart %s if it is running", job->title);
}

static int carry_out(struct job *job, const char *path)
{
    autorewrite struct rewrite file = {path};
    autobuf struct buf text = {0};
    struct error err;
    int result = rewrite_open(&file, &err);
    buf_add(&text, buf_text(&file.before), file.before.length);
    if (result < 0 || (result = edit(job, &text, &err)) < 0)
        return refuse(job, path, result, &err);
    if (text_equal(buf_text(&text), buf_text(&file.before))) {
        table_print_line("nothing to do: \"%s\" is %s in %s", job->address.name,
                         job->entry ? "already" : "not", path);
        return 0;
    }
    if (!job->dry_run && (result = rewrite_commit(&file, &text, &err)) < 0)
        return refuse(job, path, result, &err);
    report(job, &file);
    return 0;
}

/* A client would say only that its server failed. This only warns, since the user may be about to
 * write the config. */
static void warn_if_unusable(const struct options *options)
{
    if (access(PATHS_SYSTEM_SOCKET, W_OK) == 0)
        return; /* that daemon's config applies, and we may not read it */
    const char *workspace = options_get(options, "--workspace");
    bool is_variable = workspace && text_after(workspace, "${");
    autojson struct json *query =
        inspect_query(options_get(options, "--profile"), is_variable ? NULL : workspace);
    json_set_string(query, "keep", options_get(options, "--keep"));
    autostrv struct strv mounts = {0};
    mount_option_list(options, &mounts, NULL);
    struct json *paths = json_set(query, "mounts", json_new_array());
    STRV_FOREACH (mount, &mounts)
        json_append(paths, text_after(mount, "${") ? NULL : json_new_string(mount));
    autojson struct json *answer = NULL;
    struct error err;
    if (inspect_ask(query, &answer, &err) < 0)
        complain("warning: with the current config, it will not start: %s", err.text);
}

static int run(const struct options *options)
{
    const struct client *client = options->action->how;
    const char *name = options_get(options, "--name");
    const char *file = options_get(options, "--file");
    if (name && (!*name || name[strspn(name, NAME_LETTERS)]))
        return verb_usage("--name takes letters, digits, _ and -; not \"%s\"", name);
    if (file && !*basename(file))
        return verb_usage("--file takes a file's name, such as .mcp.json; not \"%s\"", file);
    if (file && options_get(options, "--shell"))
        return verb_usage("--shell edits the user's own settings, so it does not go with --file");
    struct error err;
    bool removing = options_get(options, "--remove");
    autojson struct json *entry = removing ? NULL : entry_new(client->type, options, &err);
    if (!removing && !entry)
        return verb_usage("%s", err.text);

    autofree char *path = file ? paths_absolute(file) : clients_path(client);
    struct job job = {
        .title = options->action->help,
        .syntax = client->syntax,
        .address = {client->section, name ? name : DEFAULT_NAME},
        .entry = entry,
        .dry_run = options_get(options, "--dry-run"),
    };
    bool has_shell = options_get(options, "--shell");
    int status = has_shell && !removing ? shell_prepare(options, entry) : 0;
    autojson struct json *as_given = entry ? json_copy(entry) : NULL;
    if (status == 0)
        status = carry_out(&job, path);
    if (status == 0)
        print_options(&job);
    strv_free(&job.options);
    if (status == 0 && has_shell && !removing)
        status = shell_install(options, as_given);
    if (removing && (has_shell || (!name && !file)))
        status |= shell_remove(options);
    if (status == 0 && !removing) {
        warn_if_unusable(options);
        cgroup_warning_if_expected();
    }
    return status;
}

const struct verb install_verb = {
    .name = "install",
    .summary = "Add sandbox-mcp to an MCP client's config",
    .details =
        "The rest of the file is kept as it is, and a backup goes to the state folder. Where\n"
        "that cannot be done, nothing is changed, and the lines to paste are printed.\n"
        "With --shell, a hook sends the client's own shell commands to the project's workspace\n"
        "in the profile dev. That is for claude-code, codex, cursor and gemini.\n",
    .words = "CLIENT",
    .actions = clients_table,
    .options =
        (const struct option_row[]){
            {"--profile", "NAME", "have the client use this profile"},
            {"--workspace", "DIR[:ro]", "have this folder mounted as /workspace"},
            {"--project", NULL, "have the project in which the client starts mounted"},
            OPTION_MOUNT,
            {"--keep", "NAME", "have the client use the kept workspace of this name"},
            {"--shell", NULL, "also send the client's own shell tool through the sandbox"},
            {"--yes", NULL, "with --shell: do not ask, where the hook has to approve commands"},
            {"--name", "NAME", "call the server this, and not \"" DEFAULT_NAME "\""},
            {"--file", "FILE", "edit this file, such as a project's, and not the user's own"},
            {"--dry-run", NULL, "say what would change, and change nothing"},
            {"--remove", NULL, "take the server and the hook out again"},
            {0},
        },
    .examples = "  sandboxctl install claude-code\n"
                "  sandboxctl install claude-code --profile dev --project\n"
                "  sandboxctl install claude-code --profile dev --project --shell\n"
                "  sandboxctl install codex --workspace ~/project:ro --dry-run\n"
                "  sandboxctl install cursor --remove\n",
    .run = run,
};
