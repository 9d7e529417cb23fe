#include <errno.h>
#include <signal.h>

#include "base/text.h"
#include "client/audit/actions.h"

static const struct action {
    const char *name;
    int (*run)(struct review *review);
    enum {
        TAKES_NOTHING,
        TAKES_RUN,
        TAKES_QUERY
    } takes;
} actions[] = {
    {"list", action_list},
    {"show", action_show, TAKES_RUN},
    {"follow", action_follow},
    {"stats", action_stats},
    {"export", action_export},
    {"report", action_report},
    {"prune", action_prune},
    {"replay", action_replay, TAKES_RUN},
    {"query", action_query, TAKES_QUERY},
};

static const struct filter {
    const char *option; /* without its dashes, it is the query's key */
    enum {
        FILTER_TEXT,
        FILTER_COUNT,
        FILTER_TIME
    } type;
    const char *choices;
} filters[] = {
    {"--since", FILTER_TIME},
    {"--until", FILTER_TIME},
    {"--session", FILTER_COUNT},
    {"--limit", FILTER_COUNT},
    {"--client", FILTER_TEXT},
    {"--tool", FILTER_TEXT},
    {"--text", FILTER_TEXT},
    {"--status", FILTER_TEXT,
     "success error timeout denied validation_error running cancelled interrupted"},
    {"--breach", FILTER_TEXT, "any wall_time cpu_time memory pids disk output network"},
};

static int add_filter(struct json *query, const struct filter *filter, const char *value)
{
    autostrv struct strv choices = {0};
    strv_split(&choices, filter->choices ? filter->choices : "", " ");
    if (choices.count && !strv_contains(&choices, value))
        return verb_usage("%s is one of: %s; not \"%s\"", filter->option, filter->choices, value);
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

static const struct action *find_action(const struct strv *words)
{
    struct text_nearest nearest = {.typed = words->count ? words->items[0] : "list"};
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        const struct action *action = &actions[i];
        text_nearest_offer(&nearest, action->name);
        if (!text_equal(nearest.typed, action->name))
            continue;
        if (action->takes ? words->count == 2 : words->count <= 1)
            return action;
        verb_usage("audit %s takes %s", action->name,
                   action->takes ? "a run's id" : "only options");
        return NULL;
    }
    verb_usage("audit cannot \"%s\"; did you mean \"%s\"?", nearest.typed, nearest.best);
    return NULL;
}

static int run(const struct options *options)
{
    autojson struct json *query = json_new_object();
    autosource struct source source = {0};
    struct error err = {""};
    struct review review = {options, &source, query, 0, options_get(options, "--json"), &err};
    const struct action *action = find_action(&options->words);
    if (!action || (action->takes == TAKES_RUN &&
                    verb_parse_count(options->words.items[1], "the id", &review.run)))
        return EXIT_USAGE;
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        const char *value = options_get(options, filters[i].option);
        if (value && add_filter(query, &filters[i], value))
            return EXIT_USAGE;
    }
    int result = source_open(&source, options_get(options, "--database"), &err);
    if (result == 0)
        result = action->run(&review);
    return result == -EPIPE ? 128 + SIGPIPE : result < 0 ? verb_fail(result, &err) : result;
}

const struct verb audit_verb = {
    .name = "audit",
    .summary = "Review what was run: list, show, follow, stats, export, report, replay, prune",
    .words = "[list | show RUN | follow | stats | export | report | replay RUN | prune]",
    .options =
        (const struct option_row[]){
            {"--since", "TIME", "from this long ago (2h), or this time in UTC", NULL},
            {"--until", "TIME", "up to then", NULL},
            {"--session", "ID", "of this session", NULL},
            {"--client", "NAME", "of clients with this in their name", NULL},
            {"--tool", "GLOB", "of these tools, like run_* or github/*", NULL},
            {"--status", "STATUS", "that ended so", NULL},
            {"--breach", "KIND", "that breached this limit, or with \"any\", any", NULL},
            {"--text", "TEXT", "with this in their input, output or error", "--grep"},
            {"--limit", "N", "at most this many (list: 20, report: 1000)", "-n"},
            {"--format", "FORMAT", "export: jsonl or csv", NULL},
            {"--profile", "NAME", "replay: in this profile, and not the run's", NULL},
            {"--workspace", "DIR[:ro]", "replay: with this folder as /workspace", NULL},
            {"--older-than", "TIME", "prune: delete runs older than this", NULL},
            {"--max-size", "SIZE", "prune: delete the oldest until this is left", NULL},
            {"--database", "FILE", "use this file, and not the daemon's", NULL},
            OPTION_JSON,
            {0},
        },
    .examples = "  sandboxctl audit --since 2h --status error\n"
                "  sandboxctl audit show 17\n"
                "  sandboxctl audit export --format csv > runs.csv\n"
                "  sandboxctl audit report --since 1d > report.html\n"
                "  sandboxctl audit prune --older-than 30d\n",
    .run = run,
};
