#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "client/process_table.h"
#include "client/table.h"
#include "client/verb.h"

#define HOME_AND_CLEAR "\033[H\033[2J"

static const struct column pool_columns[] = {
    {"PROFILE", "profile"},
    {"RUNTIME", "runtime"},
    {"WARM", "warm"},
    {"STARTING", "starting"},
    {"LEASED", "leased"},
    {"TROUBLE", "error"},
    {0},
};
static const struct column session_columns[] = {
    {"SESSION", "id"},
    {"UID", "uid"},
    {"PROFILE", "profile"},
    {"QUEUED", "queued"},
    {"SANDBOX", "sandbox"},
    {"CLIENT", "client"},
    {0},
};
static const struct column call_columns[] = {
    {"RUN", "run"},         {"SESSION", "session"}, {"TOOL", "tool"},
    {"SECONDS", "seconds"}, {"INPUT", "input"},     {0},
};

static int fetch_state(struct json *view)
{
    struct json *status = NULL;
    struct json *sessions = NULL;
    struct json *processes = NULL;
    int failure = verb_ask("status", NULL, &status);
    failure = failure ? failure : verb_ask("sessions", NULL, &sessions);
    failure = failure ? failure : verb_ask("processes", NULL, &processes);
    json_set(view, "processes", processes);
    json_set(view, "status", status);
    json_set(view, "sessions", sessions);
    struct json *calls = json_set(view, "calls", json_new_array());
    JSON_FOREACH (session, sessions)
        JSON_FOREACH (call, json_get(session, "calls"))
            json_set_int(json_append(calls, json_copy(call)), "session",
                         json_get_int(session, "id", 0));
    return failure;
}

static void draw(const struct json *view)
{
    const struct json *status = json_get(view, "status");
    table_print_row("sandboxd %s: %" PRId64 " sandboxes, %" PRId64 " sessions, %" PRId64 " running",
                    json_get_string(status, "version"), json_get_int(status, "sandboxes", 0),
                    json_get_int(status, "sessions", 0), json_get_int(status, "running", 0));
    putchar('\n');
    table_print(pool_columns, json_get(status, "pools"));
    putchar('\n');
    table_print(session_columns, json_get(view, "sessions"));
    putchar('\n');
    table_print(call_columns, json_get(view, "calls"));
    if (json_length(json_get(view, "processes"))) {
        puts("\nIn the background:");
        process_table_print(json_get(view, "processes"));
    }
}

static int run(const struct options *options)
{
    bool as_json = options_get(options, "--json");
    bool live = isatty(STDOUT_FILENO) && !as_json && !options_get(options, "--once");
    for (;; sleep(1)) {
        autojson struct json *view = json_new_object();
        int failure = fetch_state(view);
        if (failure || as_json)
            return failure ? failure : verb_print_json(view);
        fputs(live ? HOME_AND_CLEAR : "", stdout);
        draw(view);
        if (fflush(stdout) != 0 || !live)
            return 0;
    }
}

const struct verb top_verb = {
    .name = "top",
    .summary = "Watch pools, sessions and running calls; Ctrl-C leaves",
    .options =
        (const struct option_row[]){
            {"--once", NULL, "print once, as it does into a pipe", NULL}, OPTION_JSON, {0}},
    .examples = "  sandboxctl top\n",
    .run = run,
};
