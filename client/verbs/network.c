#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "client/table.h"
#include "client/verb.h"

static const struct column columns[] = {
    {"HOST", "host"}, {"PROFILE", "profile"}, {"FROM", "source"}, {"WORKSPACE", "workspace"}, {0},
};

static void print_changes(const char *done, const struct json *rows)
{
    JSON_FOREACH (row, rows) {
        const char *workspace = json_get_string(row, "workspace");
        table_print_line("%s %s for %s in the profile %s", done, json_get_string(row, "host"),
                         workspace ? workspace : "every workspace",
                         json_get_string(row, "profile"));
    }
}

static int run(const struct options *options)
{
    const char *action = options->action->name;
    const char *typed = options_get(options, "--workspace");
    const char *kept = options_get(options, "--keep");
    bool listing = text_equal(action, "list");
    if (typed && kept)
        return verb_usage("give --workspace or --keep, not both");
    autofree char *folder = typed ? realpath(typed, NULL) : NULL;
    /* A folder that has been deleted can still be named by its whole path. */
    if (typed && !folder && (*typed != '/' || text_equal(action, "allow")))
        return verb_usage("--workspace %s: %s", typed, strerror(errno));

    struct json *params = json_new_object();
    json_set_string(params, "action", action);
    json_set_string(params, "host", listing ? NULL : options->words.items[1]);
    json_set_string(params, "profile", options_get(options, "--profile"));
    json_set_string(params, "workspace", folder ? folder : typed ? typed : kept);
    autojson struct json *rows = NULL;
    struct error err;
    int result = verb_request("network", params, true, &rows, &err);
    if (result < 0)
        return verb_fail(result, &err);
    if (options_get(options, "--json"))
        return verb_print_json(rows);
    if (!listing)
        print_changes(options->action->how, rows);
    else if (json_length(rows))
        table_print(columns, rows);
    else
        puts("no hosts are allowed");
    return 0;
}

const struct verb network_verb = {
    .name = "network",
    .summary = "List, allow and forget the hosts that sandboxes may reach",
    .actions =
        (const struct action_row[]){
            {"list", NULL, "show the hosts that the config and you have allowed"},
            {"allow", "HOST", "allow it at once, in a profile that has network.ask", "allowed"},
            {"forget", "HOST", "take that back, and close its connections", "forgot"},
            {0},
        },
    .options =
        (const struct option_row[]){
            {"--profile", "NAME", "only for this profile"},
            {"--workspace", "DIR", "only for sessions that mount this folder"},
            {"--keep", "NAME", "only for the kept workspace of this name"},
            OPTION_JSON,
            {0},
        },
    .examples = "  sandboxctl network allow example.com --workspace .\n"
                "  sandboxctl network allow '*.example.org' --profile dev\n"
                "  sandboxctl network forget example.com\n",
    .run = run,
};
