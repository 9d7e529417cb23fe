#include <stdio.h>

#include "client/verb.h"

static int run(const struct options *options)
{
    const char *session = options_get(options, "--session");
    if (options->words.count + (session != NULL) != 1)
        return verb_usage(
            "kill takes a run's id, or --session ID; `sandboxctl sessions` shows both");
    int64_t id;
    int failure = verb_parse_count(session ? session : options->words.items[0], "the id", &id);
    if (failure)
        return failure;

    struct json *params = json_new_object();
    json_set_int(params, session ? "session" : "run", id);
    autojson struct json *killed = NULL;
    failure = verb_ask("kill", params, &killed);
    if (failure || options_get(options, "--json"))
        return failure ? failure : verb_print_json(killed);
    JSON_FOREACH (stopped, killed)
        printf("stopping run %s\n", json_scalar(stopped));
    if (!json_length(killed))
        puts("that session has nothing running");
    return 0;
}

const struct verb kill_verb = {
    .name = "kill",
    .summary = "Stop a run, or all the runs of a session",
    .words = "[RUN]",
    .options = (const struct option_row[]){{"--session", "ID", "stop all of its runs", NULL},
                                           OPTION_JSON,
                                           {0}},
    .examples = "  sandboxctl kill 17\n  sandboxctl kill --session 3\n",
    .run = run,
};
