#include "cli/help.h"
#include "client/verb.h"

static int run(const struct options *options)
{
    const struct verb *verb = &ctl_program.self;
    struct error err;
    if (options->words.count)
        verb = program_find_verb(&ctl_program, options->words.items[0], &err);
    if (!verb)
        return verb_usage("%s", err.text);
    help_print(&ctl_program, verb, stdout);
    return 0;
}

const struct verb help_verb = {
    .name = "help",
    .summary = "Show a verb's options and examples",
    .words = "[VERB]",
    .options = (const struct option_row[]){{0}},
    .examples = "  sandboxctl help audit\n",
    .run = run,
};
