#include "client/table.h"
#include "client/verb.h"

static const struct column columns[] = {
    {"ID", "id"},
    {"UID", "uid"},
    {"PID", "pid"},
    {"PROFILE", "profile"},
    {"RUNNING", "running"},
    {"QUEUED", "queued"},
    {"BACKGROUND", "background"},
    {"SANDBOX", "sandbox"},
    {"CLIENT", "client"},
    {0},
};

static int run(const struct options *options)
{
    autojson struct json *sessions = NULL;
    int failure = verb_ask("sessions", NULL, &sessions);
    if (failure || options_get(options, "--json"))
        return failure ? failure : verb_print_json(sessions);
    table_print(columns, sessions);
    return 0;
}

const struct verb sessions_verb = {
    .name = "sessions",
    .summary = "List connected clients and their running calls",
    .options = (const struct option_row[]){OPTION_JSON, {0}},
    .examples = "  sandboxctl sessions\n",
    .run = run,
};
