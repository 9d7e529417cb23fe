#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/autostart.h"
#include "client/table.h"
#include "client/verb.h"
#include "proto/hello.h"

static const struct column columns[] = {
    {"SETTING", "name"}, {"PROFILE", "profile"}, {"FROM", "origin"}, {"VALUE", "text"}, {0},
};

/* It goes on a command line, so it has only the variables that are settings. */
static struct json *make_query(const struct options *options, const char *file)
{
    struct json *query = connection_session_hello(options_get(options, "--profile"),
                                                  options_get(options, "--workspace"));
    struct json *env = json_set(query, "env", json_new_object());
    for (const struct hello_variable *row = hello_variables; row->name; row++)
        json_set_string(env, row->name, row->setting ? paths_variable(row->name) : NULL);
    autofree char *absolute = file ? paths_absolute(file) : NULL;
    json_set_string(query, "file", absolute);
    return query;
}

static int ask(const struct json *query, struct json **answer)
{
    autofree char *text = json_text(query);
    autofree char *argument = mem_printf("--inspect=%s", text);
    autofree char *output = NULL;
    struct error err;
    int status = autostart_run(argument, &output, &err);
    if (status == 0 && json_parse(output, strlen(output), answer, &err) == 0)
        return 0;
    const char *cause = status > 0 ? text_after(output, "sandboxd: ") : err.text;
    connection_complain("%s", cause ? cause : output);
    return 1;
}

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
        make_query(options, !explaining && count == 2 ? options->words.items[1] : NULL);
    autojson struct json *answer = NULL;
    int failure = explaining ? add_call(query, options) : 0;
    if (failure || (failure = ask(query, &answer)))
        return failure;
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
