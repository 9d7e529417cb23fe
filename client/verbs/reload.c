#include "client/table.h"
#include "client/verb.h"

static int run(const struct options *options)
{
    autojson struct json *path = NULL;
    int failure = verb_ask("reload", NULL, &path);
    if (!failure)
        table_print_line("reloaded %s", json_string(path));
    return failure;
}

const struct verb reload_verb = {
    .name = "reload",
    .summary = "Read the config again, and replace the warm sandboxes",
    .options = (const struct option_row[]){{0}},
    .examples = "  sandboxctl reload\n",
    .run = run,
};
