#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/inspect.h"
#include "client/table.h"
#include "client/verb.h"

static const struct column columns[] = {
    {"SETTING", "name"}, {"PROFILE", "profile"}, {"FROM", "origin"}, {"VALUE", "text"}, {0},
};

static int add_call(struct json *query, const struct options *options)
{
    const char *text = options->words.count > 2 ? options->words.items[2] : "{}";
    struct json *arguments = NULL;
    json_parse(text, strlen(text), &arguments, NULL);
    json_set_string(query, "tool", options->words.items[1]);
    json_set_bool(query, "destructive", options_get(options, "--destructive"));
    if (json_type(json_set(query, "arguments", arguments)) != JSON_OBJECT)
        return verb_usage("the arguments must be a JSON object, like '{\"command\": \"ls\"}'");
    return 0;
}

static void show(const char *action, const struct json *answer)
{
    const char *file = json_get_string(answer, "file");
    const char *rule = json_get_string(answer, "rule");
    if (text_equal(action, "explain"))
        table_print_line("%s: %s", json_get_string(answer, "action"),
                         rule ? rule : "no rule matches");
    else if (!json_true(json_get(answer, "found")))
        table_print_line("there is no %s, so the defaults apply", file);
    else
        table_print_line("%s is valid", file);
    if (text_equal(action, "show"))
        table_print(columns, json_get(answer, "settings"));
}

static int run(const struct options *options)
{
    size_t count = options->words.count;
    const char *action = options->action->name;
    bool explaining = text_equal(action, "explain");
    autojson struct json *query =
        inspect_query(options_get(options, "--profile"), options_get(options, "--workspace"));
    autofree char *file =
        !explaining && count == 2 ? paths_absolute(options->words.items[1]) : NULL;
    json_set_string(query, "file", file);
    if (explaining && add_call(query, options))
        return EXIT_USAGE;

    autojson struct json *answer = NULL;
    struct error err;
    int result = inspect_ask(query, &answer, &err);
    if (result < 0)
        return verb_fail(result, &err);
    if (options_get(options, "--json"))
        return verb_print_json(answer);
    show(action, answer);
    return 0;
}

const struct verb config_verb = {
    .name = "config",
    .summary = "Show the effective settings, check a file, or explain the policy for a call",
    .actions =
        (const struct action_row[]){
            {"show", "[FILE]", "list each setting, and where its value comes from"},
            {"check", "[FILE]", "say whether the config is valid"},
            {"explain", "TOOL [ARGUMENTS]", "name the rule that would decide a call"},
            {0},
        },
    .options =
        (const struct option_row[]){
            {"--profile", "NAME", "for this profile", NULL},
            {"--workspace", "DIR[:ro]", "for a session with this folder mounted", NULL},
            {"--destructive", NULL, "for an upstream tool that declares destructiveHint",
             .actions = "explain"},
            OPTION_JSON,
            {0},
        },
    .examples =
        "  sandboxctl config\n"
        "  sandboxctl config check new.json\n"
        "  sandboxctl config explain --workspace . run_command '{\"command\": \"rm -r x\"}'\n",
    .run = run,
};
