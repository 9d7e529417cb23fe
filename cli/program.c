#include "cli/program.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/complete.h"
#include "cli/help.h"

static bool takes(const struct action_row *action, size_t count)
{
    autostrv struct strv words = {0};
    strv_split(&words, action->words ? action->words : "", " ");
    size_t least = 0;
    STRV_FOREACH (word, &words)
        least += *word != '[';
    bool endless = action->words && strstr(action->words, "...");
    return count >= least && (count <= words.count || endless);
}

static int check_options(const struct verb *verb, const struct options *options, struct error *err)
{
    for (const struct option_row *row = verb->options; row->name; row++)
        if (options_get(options, row->name) && !options_applies(row, options->action->name))
            return error_set(err, EINVAL, "%s %s does not take %s, which is for: %s", verb->name,
                             options->action->name, row->name, row->actions);
    return 0;
}

static int check_words(const struct verb *verb, struct options *options, struct error *err)
{
    const struct strv *words = &options->words;
    if (!verb->actions && !verb->words && words->count)
        return error_set(err, EINVAL, "unexpected argument \"%s\"", words->items[0]);
    if (!verb->actions)
        return 0;
    if (verb->words && !words->count)
        return error_set(err, EINVAL, "%s needs a %s, such as %s", verb->name, verb->words,
                         verb->actions->name);
    const struct action_row *action =
        words->count ? program_find_action(verb, words->items[0], err) : verb->actions;
    if (!action)
        return -EINVAL;
    if (words->count && !takes(action, words->count - 1))
        return error_set(err, EINVAL, "%s %s takes %s", verb->name, action->name,
                         action->words ? action->words : "only options");
    options->action = action;
    return check_options(verb, options, err);
}

static int refuse(const struct program *program, const struct verb *verb, const struct error *err)
{
    autofree char *command = program_command(program, verb);
    autobuf struct buf words = {0};
    text_add_inert(&words, err->text, strlen(err->text), false);
    fprintf(stderr, "%s: %s\nSee `%s --help`.\n", program->self.name, buf_text(&words), command);
    return EXIT_USAGE;
}

static int run(const struct program *program, const struct verb *verb, char **argv)
{
    autooptions struct options options = {0};
    struct error err;
    if (options_parse(verb->options, argv, verb->words_end_options, &options, &err) < 0)
        return refuse(program, verb, &err);
    if (options_get(&options, "--help")) {
        help_print(program, verb, stdout);
        return 0;
    }
    if (options_get(&options, "--version"))
        return printf("%s " VERSION "\n", program->self.name) < 0;
    if (!verb->run) {
        help_print(program, verb, stderr);
        return EXIT_USAGE;
    }
    return check_words(verb, &options, &err) < 0 ? refuse(program, verb, &err)
                                                 : verb->run(&options);
}

static int check_order(const struct program *program, char **argv, struct error *err)
{
    if (!*argv || **argv != '-' || options_find(program->self.options, *argv))
        return 0;
    for (char **word = argv + 1; *word; word++)
        if (program_find_verb(program, *word, NULL))
            return error_set(err, EINVAL, "options go after the verb: %s %s", *word, *argv);
    return 0;
}

static int dispatch(const struct program *program, char **argv)
{
    if (text_equal(*argv, "--complete"))
        return complete_print(program, argv + 1);
    if (text_equal(*argv, "--manual")) {
        help_print_manual(program, stdout);
        return 0;
    }
    struct error err;
    if (program->verbs && check_order(program, argv, &err) < 0)
        return refuse(program, &program->self, &err);
    if (!program->verbs || !*argv || **argv == '-')
        return run(program, &program->self, argv);
    const struct verb *verb = program_find_verb(program, *argv, &err);
    return verb ? run(program, verb, argv + 1) : refuse(program, &program->self, &err);
}

int program_main(const struct program *program, char **argv)
{
    int status = dispatch(program, *argv ? argv + 1 : argv);
    return fflush(stdout) != 0 && status == 0 ? 1 : status;
}
