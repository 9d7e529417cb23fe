#include <errno.h>
#include <signal.h>

#include "base/text.h"
#include "client/audit/actions.h"

#define STATUSES "success error timeout denied validation_error running cancelled interrupted"
#define BREACHES "any wall_time cpu_time memory pids disk output network"

struct handler {
    int (*run)(struct review *review);
};

#define RUNS(function) (&(const struct handler){function})

static const struct action_row actions[] = {
    {"list", NULL, "the runs, newest first", RUNS(action_list)},
    {"show", "RUN", "all that was recorded of one run", RUNS(action_show)},
    {"follow", NULL, "the runs as they happen", RUNS(action_follow)},
    {"stats", NULL, "counts and times", RUNS(action_stats)},
    {"export", NULL, "the runs as JSON lines or CSV", RUNS(action_export)},
    {"report", NULL, "the runs as one HTML page", RUNS(action_report)},
    {"replay", "RUN", "run it again in a fresh sandbox", RUNS(action_replay)},
    {"prune", NULL, "delete old runs", RUNS(action_prune)},
    {"query", "QUERY", NULL, RUNS(action_query)},
    {0},
};

static const struct filter {
    const char *option; /* without its dashes, it is the query's key */
    enum {
        FILTER_TEXT,
        FILTER_COUNT,
        FILTER_TIME
    } type;
} filters[] = {
    {"--since", FILTER_TIME},  {"--until", FILTER_TIME},  {"--session", FILTER_COUNT},
    {"--limit", FILTER_COUNT}, {"--client", FILTER_TEXT}, {"--tool", FILTER_TEXT},
    {"--text", FILTER_TEXT},   {"--status", FILTER_TEXT}, {"--breach", FILTER_TEXT},
    {"--path", FILTER_TEXT},
};

static int add_filter(struct json *query, const struct filter *filter, const char *value)
{
    struct error err;
    int64_t count = 0;
    autofree char *time = filter->type == FILTER_TIME ? audit_parse_time(value, &err) : NULL;
    if (filter->type == FILTER_TIME && !time)
        return verb_usage("%s: %s", filter->option, err.text);
    if (filter->type == FILTER_COUNT && verb_parse_count(value, filter->option, &count))
        return EXIT_USAGE;
    json_set(query, filter->option + 2,
             count ? json_new_int(count) : json_new_string(time ? time : value));
    return 0;
}

static int run(const struct options *options)
{
    autojson struct json *query = json_new_object();
    autosource struct source source = {0};
    struct error err = {""};
    struct review review = {options, &source, query, 0, options_get(options, "--json"), &err};
    const struct handler *handler = options->action->how;
    if (text_equal(options->action->words, "RUN") &&
        verb_parse_count(options->words.items[1], "the id", &review.run))
        return EXIT_USAGE;
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        const char *value = options_get(options, filters[i].option);
        if (value && add_filter(query, &filters[i], value))
            return EXIT_USAGE;
    }
    int result = source_open(&source, options_get(options, "--database"), &err);
    if (result == 0)
        result = handler->run(&review);
    return result == -EPIPE ? 128 + SIGPIPE : result < 0 ? verb_fail(result, &err) : result;
}

const struct verb audit_verb = {
    .name = "audit",
    .summary = "Review, export, replay and prune the record of what was run",
    .actions = actions,
    .options =
        (const struct option_row[]){
            {"--since", "TIME", "from this long ago (2h), or this time in UTC", NULL},
            {"--until", "TIME", "up to then", NULL},
            {"--session", "ID", "of this session", NULL},
            {"--client", "NAME", "of clients with this in their name", NULL},
            {"--tool", "GLOB", "of these tools, like run_* or github/*", NULL},
            {"--status", "STATUS", "that ended so", .choices = STATUSES},
            {"--breach", "KIND", "that breached this limit", .choices = BREACHES},
            {"--text", "TEXT", "with this in their input, output or error", "--grep"},
            {"--path", "GLOB", "that changed such a file, like *.py or src/app", NULL},
            {"--limit", "N", "at most this many (list: 20, report: 1000)", "-n"},
            {"--format", "FORMAT", "in this format", .choices = "jsonl csv", .actions = "export"},
            {"--profile", "NAME", "in this profile, and not the run's", .actions = "replay"},
            {"--workspace", "DIR[:ro]", "with this folder as /workspace", .actions = "replay"},
            {"--older-than", "TIME", "delete runs older than this", .actions = "prune"},
            {"--max-size", "SIZE", "delete the oldest until this is left", .actions = "prune"},
            {"--database", "FILE", "use this file, and not the daemon's", NULL},
            OPTION_JSON,
            {0},
        },
    .examples = "  sandboxctl audit --since 2h --status error\n"
                "  sandboxctl audit --path .env\n"
                "  sandboxctl audit show 17\n"
                "  sandboxctl audit export --format csv > runs.csv\n"
                "  sandboxctl audit report --since 1d > report.html\n"
                "  sandboxctl audit prune --older-than 30d\n",
    .run = run,
};
