#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "client/table.h"
#include "client/verb.h"

/* Not a table, which would cut the arguments: a person must see all that they approve. */
static int list(const struct options *options)
{
    autojson struct json *rows = NULL;
    int failure = verb_ask("approvals", NULL, &rows);
    if (failure || options_get(options, "--json"))
        return failure ? failure : verb_print_json(rows);
    JSON_FOREACH (row, rows) {
        table_print_line("%" PRId64 "  %s  %s, asked %" PRId64 "s ago in session %" PRId64 " (%s)",
                         json_get_int(row, "id", 0), json_get_string(row, "tool"),
                         json_get_string(row, "state"), json_get_int(row, "seconds", 0),
                         json_get_int(row, "session", 0), json_get_string(row, "place"));
        table_print_line("    %s", json_get_string(row, "arguments"));
        table_print_line("    because of %s", json_get_string(row, "rule"));
    }
    if (!json_length(rows))
        puts("nothing needs approval");
    return 0;
}

static int run(const struct options *options)
{
    if (text_equal(options->action->name, "list"))
        return list(options);
    bool approve = text_equal(options->action->name, "approve");
    int64_t id;
    int failure = verb_parse_count(options->words.items[1], "the id", &id);
    if (failure)
        return failure;

    struct json *params = json_new_object();
    json_set_int(params, "id", id);
    json_set_bool(params, "approved", approve);
    bool always = options_get(options, "--always");
    json_set_bool(params, "always", always);
    autojson struct json *reply = NULL;
    failure = verb_ask("decide", params, &reply);
    if (failure || options_get(options, "--json"))
        return failure ? failure : verb_print_json(reply);
    bool retry = approve && !json_true(json_get(reply, "was_waiting"));
    printf("%s %" PRId64 "%s\n", approve ? "approved" : "denied", id,
           always  ? ", for its workspace"
           : retry ? ", for one retry with the same arguments"
                   : "");
    return 0;
}

const struct verb approvals_verb = {
    .name = "approvals",
    .summary = "List the calls and hosts that need approval, and decide them",
    .actions =
        (const struct action_row[]){
            {"list", NULL, "show the calls that wait, each with all its arguments"},
            {"approve", "ID", "let the call run, or reach the host"},
            {"deny", "ID", "refuse the call, or the host"},
            {0},
        },
    .options =
        (const struct option_row[]){
            {"--always", NULL, "allow the host for its workspace from now on",
             .actions = "approve"},
            OPTION_JSON,
            {0},
        },
    .examples = "  sandboxctl approvals\n  sandboxctl approvals approve 17\n",
    .run = run,
};
