#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "client/complain.h"
#include "client/table.h"
#include "client/verb.h"

static char *format_size(const struct json *value)
{
    return mem_strdup(
        json_type(value) == JSON_NULL ? "-" : units_size((uint64_t)json_int(value, 0)).text);
}

static const struct column columns[] = {
    {"NAME", "name"},
    {"PROFILE", "profile"},
    {"UID", "uid"},
    {"SIZE", "size", format_size},
    {"LAST USE", "last_use"},
    {"STATE", "state"},
    {0},
};

/* Kept workspaces outlast the daemon, so this starts one if need be. */
static int ask(const char *method, struct json *params, struct json **result)
{
    struct error err;
    int status = verb_request(method, params, true, result, &err);
    return status < 0 ? verb_fail(status, &err) : 0;
}

static int act(const struct options *options, const char *action, struct json **row)
{
    const char *typed_uid = options_get(options, "--uid");
    int64_t uid = 0;
    if (typed_uid && !text_equal(typed_uid, "0") && verb_parse_count(typed_uid, "--uid", &uid))
        return EXIT_USAGE;
    struct json *params = json_new_object();
    json_set_string(params, "action", action);
    json_set_string(params, "name", options->words.items[1]);
    json_set_string(params, "profile", options_get(options, "--profile"));
    if (typed_uid)
        json_set_int(params, "uid", uid);
    return ask("workspace", params, row);
}

static int confirm_deletion(const struct options *options)
{
    if (options_get(options, "--yes") || !isatty(STDIN_FILENO))
        return 0;
    autojson struct json *row = NULL;
    int failure = act(options, "check-unused", &row);
    if (failure)
        return failure;
    fprintf(stderr, "Delete the workspace \"%s\" and all its files? [y/N] ",
            json_get_string(row, "name"));
    char answer[8];
    if (fgets(answer, sizeof answer, stdin) &&
        (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
        return 0;
    complain("nothing was deleted");
    return 1;
}

static int run(const struct options *options)
{
    const char *action = options->action->name;
    bool listing = text_equal(action, "list");
    autojson struct json *reply = NULL;
    int failure = text_equal(action, "delete") ? confirm_deletion(options) : 0;
    if (!failure)
        failure = listing ? ask("workspaces", NULL, &reply) : act(options, action, &reply);
    if (failure || options_get(options, "--json"))
        return failure ? failure : verb_print_json(reply);
    if (listing)
        table_print(columns, reply);
    else if (text_equal(action, "path"))
        table_print_line("%s", json_get_string(reply, "path"));
    else
        table_print_line("%s %s", (const char *)options->action->how,
                         json_get_string(reply, "name"));
    return 0;
}

const struct verb workspace_verb = {
    .name = "workspace",
    .summary = "List, find, stop and delete kept workspaces",
    .actions =
        (const struct action_row[]){
            {"list", NULL, "show each one's profile, size, last use and state"},
            {"path", "NAME", "print the folder that holds its files"},
            {"stop", "NAME", "end its sandbox, calls and contexts; the files stay", "stopped"},
            {"delete", "NAME", "delete it with all its files, unless it is in use", "deleted"},
            {0},
        },
    .options =
        (const struct option_row[]){
            {"--profile", "NAME", "the one in this profile, if several have that name",
             .actions = "path stop delete"},
            {"--uid", "UID", "that user's, for the daemon's owner and root",
             .actions = "path stop delete"},
            {"--yes", NULL, "do not ask first", "-y", .actions = "delete"},
            {"--json", NULL, "print JSON", .actions = "list"},
            {0},
        },
    .examples = "  sandboxctl workspace list\n  sandboxctl workspace delete analysis\n",
    .run = run,
};
