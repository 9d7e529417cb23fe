#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/process_table.h"
#include "client/verb.h"

static bool has_process(const struct json *processes, int64_t id)
{
    JSON_FOREACH (process, processes)
        if (json_get_int(process, "id", 0) == id)
            return true;
    return false;
}

static int stop(const struct json *processes, int64_t id, bool as_json)
{
    struct error err;
    if (!has_process(processes, id))
        return verb_fail(error_set(&err, ESRCH,
                                   "no background process %" PRId64
                                   " is running; `sandboxctl ps` lists them",
                                   id),
                         &err);
    struct json *params = json_new_object();
    json_set_int(params, "run", id);
    autojson struct json *killed = NULL;
    int failure = verb_ask("kill", params, &killed);
    if (failure || as_json)
        return failure ? failure : verb_print_json(killed);
    printf("stopping process %" PRId64 "\n", id);
    return 0;
}

static int run(const struct options *options)
{
    const char *to_stop = options_get(options, "--stop");
    bool as_json = options_get(options, "--json");
    int64_t id = 0;
    if (to_stop && verb_parse_count(to_stop, "--stop", &id))
        return EXIT_USAGE;
    autojson struct json *processes = NULL;
    int failure = verb_ask("processes", NULL, &processes);
    if (failure || to_stop)
        return failure ? failure : stop(processes, id, as_json);
    if (as_json)
        return verb_print_json(processes);
    process_table_print(processes);
    return 0;
}

const struct verb ps_verb = {
    .name = "ps",
    .summary = "List background processes, or stop one",
    .details = "WORKSPACE is the name to give to forward, shell and cp.\n",
    .options =
        (const struct option_row[]){{"--stop", "ID", "stop that process", NULL}, OPTION_JSON, {0}},
    .examples = "  sandboxctl ps\n  sandboxctl ps --stop 17\n",
    .run = run,
};
