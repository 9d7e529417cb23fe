#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "client/verb.h"

extern const struct verb approvals_verb, audit_verb, config_verb, doctor_verb, exec_verb, kb_verb,
    kill_verb, reload_verb, run_verb, servers_verb, sessions_verb, status_verb, stop_verb, top_verb;

static const struct verb *const verbs[] = {
    &run_verb,    &exec_verb,   &status_verb,    &sessions_verb, &top_verb,
    &kill_verb,   &audit_verb,  &approvals_verb, &servers_verb,  &kb_verb,
    &config_verb, &doctor_verb, &reload_verb,    &stop_verb,
};

static void list_verbs(FILE *out)
{
    fputs("Usage: sandboxctl VERB [OPTIONS]\n\n", out);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        fprintf(out, "  %-10s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs("\n`sandboxctl VERB --help` has each verb's options and examples.\n\n"
          "Exit status: 0 done, 1 failed, 2 bad usage, 3 no daemon is running. A verb that runs "
          "code\n"
          "exits with the code's status, 124 after a timeout, or 125 if it could not run to its "
          "end.\n",
          out);
}

static int describe(const struct verb *verb)
{
    printf("Usage: sandboxctl %s [OPTIONS]%s%s\n\n%s.\n\n", verb->name, verb->words ? " " : "",
           verb->words ? verb->words : "", verb->summary);
    options_print(verb->options);
    printf("\nExamples:\n%s", verb->examples);
    return 0;
}

static int run(const struct verb *verb, char **argv)
{
    autooptions struct options options = {0};
    struct error err;
    if (options_parse(verb->options, argv, verb->words_end_options, &options, &err) < 0)
        return verb_usage("%s", err.text);
    if (options_get(&options, "--help"))
        return describe(verb);
    if (options.words.count && !verb->words)
        return verb_usage("unexpected argument \"%s\"; see `sandboxctl %s --help`",
                          options.words.items[0], verb->name);
    int status = verb->run(&options);
    return fflush(stdout) != 0 && status == 0 ? 1 : status;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : NULL;
    if (!name || text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help")) {
        list_verbs(name ? stdout : stderr);
        return name ? 0 : EXIT_USAGE;
    }
    if (text_equal(name, "--version"))
        return puts("sandboxctl " VERSION) < 0;

    signal(SIGPIPE, SIG_IGN);
    struct text_nearest nearest = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (text_equal(name, verbs[i]->name))
            return run(verbs[i], argv + 2);
        text_nearest_offer(&nearest, verbs[i]->name);
    }
    return verb_usage("unknown verb \"%s\"; did you mean \"%s\"? `sandboxctl --help` lists them",
                      name, nearest.best);
}
