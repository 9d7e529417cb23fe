#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "client/complain.h"
#include "client/table.h"
#include "client/verb.h"

static char *count(const struct json *array)
{
    return array ? mem_printf("%zu", json_length(array)) : mem_strdup("");
}

static char *first_line(const struct json *value)
{
    const char *text = json_string(value) ? json_string(value) : "";
    text += strspn(text, " \n");
    return mem_copy(text, strcspn(text, "\n"));
}

static char *sandbox_profile(const struct json *value)
{
    return mem_strdup(json_string(value) ? json_string(value) : "(unsandboxed)");
}

static char *argument_names(const struct json *schema)
{
    const struct json *properties = json_get(schema, "properties");
    autostrv struct strv names = {0};
    JSON_FOREACH (property, json_type(properties) == JSON_OBJECT ? properties : NULL)
        STRV_ADD(&names, json_key(property));
    return strv_join(&names, ",");
}

/* Below the table, since a server's stderr takes several lines. */
static void print_problems(const struct json *rows)
{
    JSON_FOREACH (row, rows) {
        const char *name = json_get_string(row, "name");
        const char *problem = json_get_string(row, "problem");
        autostrv struct strv lines = {0};
        strv_split(&lines, problem ? problem : "", "\n");
        if (lines.count)
            table_print_line("%s:", name ? name : json_get_string(row, "source"));
        STRV_FOREACH (line, &lines)
            table_print_line("    %s", line);
    }
}

static void print_list(const struct json *rows)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"ALIAS", "alias"},
        {"TRANSPORT", "transport"},
        {"SANDBOX", "sandbox", sandbox_profile},
        {"STATUS", "status"},
        {"SOURCE", "source"},
        {"DESCRIPTION", "description", first_line},
        {0},
    };
    table_print(columns, rows);
    print_problems(rows);
}

static void print_trials(const struct json *rows)
{
    static const struct column columns[] = {
        {"NAME", "name"}, {"STATUS", "status"},     {"TOOLS", "tools", count},
        {"MS", "ms"},     {"REVISION", "revision"}, {0},
    };
    table_print(columns, rows);
    print_problems(rows);
}

static void print_tools(const struct json *rows)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"ALIAS", "alias"},
        {"ARGUMENTS", "inputSchema", argument_names},
        {"DESCRIPTION", "description", first_line},
        {0},
    };
    if (json_get(json_first(rows), "tools"))
        table_print(columns, json_get(json_first(rows), "tools"));
    print_problems(rows);
}

static void print_saved(const struct json *rows)
{
    static const struct column columns[] = {
        {"NAME", "name"}, {"PROFILE", "profile"}, {"UID", "uid"},
        {"RUN", "run"},   {"SAVED", "saved_at"},  {0},
    };
    table_print(columns, rows);
}

static void print_forgotten(const struct json *rows)
{
    JSON_FOREACH (row, rows)
        table_print_line("removed %s from the profile %s", json_get_string(row, "name"),
                         json_get_string(row, "profile"));
}

struct question {
    const char *request;
    void (*print)(const struct json *rows);
};

#define ASKS(...) (&(const struct question){__VA_ARGS__})

static const struct action_row actions[] = {
    {"list", "[SERVER]", "show the servers that are defined, and where", ASKS("list", print_list)},
    {"test", "[SERVER]", "start each server, and count its tools", ASKS("test", print_trials)},
    {"tools", "SERVER", "show a server's tools", ASKS("test", print_tools)},
    {"saved", "[NAME]", "show the tools that agents have saved", ASKS("saved", print_saved)},
    {"forget", "NAME", "remove a saved tool", ASKS("forget", print_forgotten)},
    {0},
};

/* Sends our environment and working folder, as a shim started here would. */
static int ask(const struct question *question, const char *name, const char *profile,
               struct json **rows)
{
    struct json *params = connection_session_hello(profile, NULL);
    json_set_string(params, "action", question->request);
    json_set_string(params, "name", name);
    struct error err;
    int result = verb_request("servers", params, true, rows, &err);
    return result < 0 ? verb_fail(result, &err) : 0;
}

static bool any_is_at_fault(const struct json *rows)
{
    JSON_FOREACH (row, rows)
        if (text_equal(json_get_string(row, "status"), "failed") ||
            text_equal(json_get_string(row, "status"), "invalid"))
            return true;
    return false;
}

static int run(const struct options *options)
{
    const struct strv *words = &options->words;
    const struct question *question = options->action->how;
    const char *name = words->count == 2 ? words->items[1] : NULL;
    autojson struct json *rows = NULL;
    int failure = ask(question, name, options_get(options, "--profile"), &rows);
    if (failure)
        return failure;
    if (name && !json_length(rows)) {
        complain("no tool \"%s\" is saved; `sandboxctl servers saved` lists them", name);
        return 1;
    }
    if (options_get(options, "--json"))
        failure = verb_print_json(rows);
    else
        question->print(rows);
    return failure || (text_equal(question->request, "test") && any_is_at_fault(rows));
}

const struct verb servers_verb = {
    .name = "servers",
    .summary = "List and test upstream MCP servers, and manage saved tools",
    .actions = actions,
    .options =
        (const struct option_row[]){
            {"--profile", "NAME", "only in this profile", .actions = "saved forget"},
            OPTION_JSON,
            {0},
        },
    .examples = "  sandboxctl servers\n  sandboxctl servers test\n"
                "  sandboxctl servers tools filesystem\n  sandboxctl servers forget summarise\n",
    .run = run,
};
