#include <inttypes.h>
#include <stdio.h>

#include "client/table.h"
#include "client/verb.h"

static const struct column columns[] = {
    {"PROFILE", "profile"}, {"RUNTIME", "runtime"},
    {"WARM", "warm"},       {"STARTING", "starting"},
    {"LEASED", "leased"},   {"ENFORCEMENT", "enforcement"},
    {"IMAGE", "image"},     {0},
};

static int run(const struct options *options)
{
    autojson struct json *status = NULL;
    int failure = verb_ask("status", NULL, &status);
    if (failure || options_get(options, "--json"))
        return failure ? failure : verb_print_json(status);

    table_print_line("sandboxd %s, process %" PRId64, json_get_string(status, "version"),
                     json_get_int(status, "pid", 0));
    static const char *const facts[] = {"socket", "config", "database", "enforcement"};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        table_print_line("%-12s %s", facts[i], json_get_string(status, facts[i]));
    if (json_get_string(status, "no_cgroups"))
        table_print_line("%-12s weaker than cgroups, because %s; see `sandboxctl doctor`", "",
                         json_get_string(status, "no_cgroups"));
    printf("%-12s %" PRId64 ", with %" PRId64 " calls running\n\n", "sessions",
           json_get_int(status, "sessions", 0), json_get_int(status, "running", 0));

    table_print(columns, json_get(status, "pools"));
    JSON_FOREACH (pool, json_get(status, "pools")) {
        const char *profile = json_get_string(pool, "profile");
        if (json_get_string(pool, "progress"))
            table_print_line("%s: %s", profile, json_get_string(pool, "progress"));
        if (json_get_string(pool, "error"))
            table_print_line("%s cannot start: %s", profile, json_get_string(pool, "error"));
    }
    return 0;
}

const struct verb status_verb = {
    .name = "status",
    .summary = "Show the daemon and its pools",
    .options = (const struct option_row[]){OPTION_JSON, {0}},
    .examples = "  sandboxctl status\n",
    .run = run,
};
