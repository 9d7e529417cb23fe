#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/audit/source.h"
#include "client/complain.h"
#include "client/verb.h"
#include "proto/hello.h"

/* How people know a run's workspace. NULL for one that has no history. */
static char *name_workspace(const struct json *run)
{
    const char *folder = json_get_string(run, "workspace");
    const char *kept = json_get_string(run, "kept");
    if (folder)
        return fnmatch("*:ro", folder, 0) == 0 ? NULL : mem_strdup(folder);
    return kept ? mem_printf("the kept workspace \"%s\" of the profile \"%s\"", kept,
                             json_get_string(run, "profile"))
                : NULL;
}

/* `workspaces` has the latest run in each, by name. */
static int note_run(void *workspaces, const struct json *run)
{
    autofree char *name = name_workspace(run);
    if (name && json_get_int(run, "id", 0) > json_get_int(json_get(workspaces, name), "id", 0))
        json_set(workspaces, name, json_copy(run));
    return 0;
}

static int find_workspaces(const struct json *params, struct json *workspaces, struct error *err)
{
    autosource struct source source = {0};
    int result = source_open(&source, NULL, err);
    JSON_FOREACH (id, json_get(params, "runs")) {
        autojson struct json *run = NULL;
        if (result == 0)
            result = source_find_run(&source, strtoll(json_string(id), NULL, 10), &run, err);
        autofree char *name = name_workspace(run);
        if (result == 0 && !name)
            return error_set(err, ENOENT,
                             "run %s has no history, which takes a folder mounted read-write or a "
                             "kept workspace",
                             json_string(id));
        note_run(workspaces, run);
    }
    if (result < 0 || json_get(params, "runs"))
        return result;
    autojson struct json *query = json_copy(params);
    json_set_string(query, "path", "*");
    return source_query(&source, query, note_run, workspaces, err);
}

/* Of several, --since means the innermost folder around the working folder. */
static const struct json *choose(const struct json *workspaces, const struct json *params,
                                 struct error *err)
{
    if (json_length(workspaces) == 1)
        return json_first(workspaces);
    autofree char *here = json_get(params, "runs") ? NULL : getcwd(NULL, 0);
    const struct json *chosen = NULL;
    autobuf struct buf names = {0};
    JSON_FOREACH (run, workspaces) {
        buf_printf(&names, "%s%s", names.length ? ", " : "", json_key(run));
        if (here && paths_within(here, json_key(run)) &&
            (!chosen || paths_within(json_key(run), json_key(chosen))))
            chosen = run;
    }
    if (names.length)
        error_set(err, EINVAL, "those runs are in several workspaces (%.1500s); %s",
                  buf_text(&names),
                  here ? "go to one of the folders, or give --session" : "undo them one by one");
    else
        error_set(err, ENOENT, "no such run has changed a file; `sandboxctl audit` lists the runs");
    return chosen;
}

static struct json *make_hello(const char *profile, const char *folder)
{
    struct json *hello = connection_session_hello(profile, folder);
    json_set_string(json_set(hello, "client", json_new_object()), "name", "sandboxctl");
    json_set_bool(hello, "streams_input", true); /* an agent's shim never does */
    return hello;
}

/* Joins the run's session if that is live, so that the undo takes its turn among its calls. */
static int enter_workspace(struct connection *connection, const struct json *run,
                           const char *other_profile, struct error *err)
{
    autojson struct json *joining = make_hello(NULL, NULL);
    json_set_int(joining, "join", json_get_int(run, "session_id", 0));
    if (!other_profile && connection_open(connection, joining, false, NULL, err) == 0)
        return 0;
    connection_close(connection);

    const char *folder = json_get_string(run, "workspace");
    autojson struct json *hello =
        make_hello(other_profile ? other_profile : json_get_string(run, "profile"), folder);
    if (folder)
        return connection_open(connection, hello, true, NULL, err);
    if (json_get_int(run, "uid", -1) != geteuid())
        return error_set(err, EPERM, "that kept workspace is another user's; run this as them");
    json_set_string(hello, "keep", json_get_string(run, "kept"));
    json_set_bool(hello, "visit", true);
    json_set_bool(hello, "must_exist", true);
    return connection_open(connection, hello, true, NULL, err);
}

/* Ctrl-C closes the connection, and the daemon then stops the undo. */
static int request(struct connection *connection, const struct json *params, struct json **answer,
                   struct error *err)
{
    autojson struct json *id = json_new_int(1);
    int result =
        connection_send(connection, jsonrpc_request(id, HELLO_UNDO, json_copy(params)), err);
    while (result >= 0 && !*answer) {
        autojson struct json *message = NULL;
        result = connection_receive(connection, &message, err);
        const char *progress = json_get_string(json_get(message, "params"), "message");
        if (result < 0)
            return error_wrap(err, result, "the undo was interrupted; run it again to finish");
        if (jsonrpc_error_message(message))
            return error_set(err, EREMOTEIO, "%s", jsonrpc_error_message(message));
        if (progress)
            complain("%s", progress);
        *answer = json_take(message, "result");
    }
    return result;
}

static int show(const struct json *answer, const char *workspace, bool dry_run)
{
    const char *error = json_get_string(answer, "error");
    fputs(json_get_string(answer, "text"), stdout);
    fflush(stdout);
    JSON_FOREACH (notice, json_get(answer, "notices"))
        complain("%s", json_string(notice));
    if (error)
        complain("%s", error);
    if (!dry_run && json_get_int(answer, "run", 0))
        complain("this undo is run %" PRId64 ", in %s", json_get_int(answer, "run", 0), workspace);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Returns 0, or the exit status. */
static int parse(const struct options *options, struct json *params)
{
    const char *session = options_get(options, "--session");
    const char *since = options_get(options, "--since");
    if (!options->words.count == !(session || since))
        return verb_usage("undo takes the ids of runs, or else --session or --since; `sandboxctl "
                          "audit` lists the runs");
    int64_t id = 0;
    int status = 0;
    STRV_FOREACH (word, &options->words)
        if ((status = verb_parse_count(word, "a run's id", &id)))
            return status;
    if (session && (status = verb_parse_count(session, "--session", &id)))
        return status;
    struct error err;
    autofree char *time = since ? audit_parse_time(since, &err) : NULL;
    if (since && !time)
        return verb_usage("--since: %s", err.text);
    json_set(params, "runs", options->words.count ? json_new_strings(&options->words) : NULL);
    json_set(params, "session", session ? json_new_int(id) : NULL);
    json_set_string(params, "since", time);
    json_set_bool(params, "force", options_get(options, "--force"));
    json_set_bool(params, "dry_run", options_get(options, "--dry-run"));
    return 0;
}

static int run(const struct options *options)
{
    autojson struct json *params = json_new_object();
    int result = parse(options, params);
    if (result)
        return result;
    struct error err;
    autojson struct json *workspaces = json_new_object();
    if ((result = find_workspaces(params, workspaces, &err)) < 0)
        return verb_fail(result, &err);
    const struct json *latest = choose(workspaces, params, &err);
    if (!latest)
        return verb_fail(-ENOENT, &err);

    autoconnection struct connection connection = {.fd = -1};
    autojson struct json *answer = NULL;
    result = enter_workspace(&connection, latest, options_get(options, "--profile"), &err);
    if (result < 0 || (result = request(&connection, params, &answer, &err)) < 0)
        return verb_fail(result, &err);
    return show(answer, json_key(latest), options_get(options, "--dry-run"));
}

const struct verb undo_verb = {
    .name = "undo",
    .summary = "Put back the files that runs changed",
    .details = "If a file has been changed since, the conflicts are named and nothing is changed.\n"
               "An undo is a run too, so it can be undone. If it is interrupted, run it again.\n",
    .words = "[RUN...]",
    .options =
        (const struct option_row[]){
            {"--session", "ID", "all the runs of this session"},
            {"--since", "TIME", "all the runs since then: 10m, or 2026-01-31 14:00 (UTC)"},
            {"--dry-run", NULL, "say what would be done, and change nothing"},
            {"--force", NULL, "also overwrite what has been changed since"},
            {"--profile", "NAME", "open the folder with this profile, and not the runs' own"},
            {0},
        },
    .examples = "  sandboxctl undo 42\n"
                "  sandboxctl undo --since 10m --dry-run\n",
    .run = run,
};
