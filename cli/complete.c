#include "cli/complete.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

static void offer(const char *word, const char *meaning)
{
    if (meaning)
        printf("%s\t%s\n", word, meaning);
}

/* Offers the candidates for a placeholder of the usage line, such as FILE. */
static void offer_kind(const struct program *program, const char *placeholder)
{
    if (strstr(placeholder, "FILE") || strstr(placeholder, "SOURCE"))
        puts(":files");
    else if (strstr(placeholder, "DIR") || strstr(placeholder, "FOLDER"))
        puts(":folders");
    else if (strstr(placeholder, "VERB"))
        for (const struct verb *const *verb = program->verbs; verb && *verb; verb++)
            offer((*verb)->name, (*verb)->summary);
}

static void offer_values(const struct program *program, const struct option_row *row)
{
    autostrv struct strv choices = {0};
    strv_split(&choices, row->choices ? row->choices : "", " ");
    STRV_FOREACH (choice, &choices)
        puts(choice);
    offer_kind(program, row->argument);
}

/* Until an action is named, the options of all actions are offered. */
static void offer_options(const struct verb *verb, const struct strv *given)
{
    for (const struct option_row *row = options_first(verb->options); row; row = options_next(row))
        if (!given->count || options_applies(row, given->items[0]))
            offer(row->name, row->help);
}

static void offer_words(const struct program *program, const struct verb *verb,
                        const struct strv *given)
{
    if (!given->count) {
        for (const struct action_row *action = verb->actions; action && action->name; action++)
            offer(action->name, action->help);
        if (verb->words)
            offer_kind(program, verb->words);
        return;
    }
    if (verb->words && text_after(verb->words, "SOURCE...")) {
        offer_kind(program, verb->words);
        return;
    }
    const struct action_row *action =
        verb->actions ? program_find_action(verb, given->items[0], NULL) : NULL;
    autostrv struct strv placeholders = {0};
    strv_split(&placeholders, action && action->words ? action->words : "", " ");
    if (given->count <= placeholders.count)
        offer_kind(program, placeholders.items[given->count - 1]);
}

static void offer_for_verb(const struct program *program, const struct verb *verb,
                           char *const *words)
{
    autostrv struct strv given = {0};
    bool ended = false;
    for (; words[1]; words++) {
        const struct option_row *row = ended ? NULL : options_find(verb->options, *words);
        if (row && row->argument && !strchr(*words, '=')) {
            if (!words[2]) {
                offer_values(program, row);
                return;
            }
            words++;
        } else if (ended || **words != '-') {
            STRV_ADD(&given, *words);
            ended |= verb->words_end_options;
        } else {
            ended = text_equal(*words, "--");
        }
    }
    const struct option_row *row = ended ? NULL : options_find(verb->options, *words);
    if (row && row->argument && strchr(*words, '='))
        offer_values(program, row);
    else if (!ended && (**words == '-' || !(verb->words || verb->actions)))
        offer_options(verb, &given);
    else
        offer_words(program, verb, &given);
}

int complete_print(const struct program *program, char *const *words)
{
    if (!*words)
        return EXIT_USAGE;
    const struct verb *verb = &program->self;
    if (program->verbs && words[1])
        verb = program_find_verb(program, *words++, NULL);
    if (verb)
        offer_for_verb(program, verb, words);
    return 0;
}
