/* A program's command line as constant tables. Parsing, --help, the manual page and completion all
 * read the same ones, so they cannot disagree. */
#pragma once

#include "cli/options.h"

/* What the first word after a verb can be: the "show" of `audit show`. */
struct action_row {
    const char *name;
    /* The arguments' usage, which also sets their number: "URI [VERSION]", "WORD...", or NULL. */
    const char *words;
    const char *help; /* NULL hides it: it is for our own programs */
    const void *how;  /* data for the verb's run() */
};

struct verb {
    const char *name;
    const char *summary;
    const char *details; /* optional: lines, each ending in a newline */
    const char *words; /* what follows the options; NULL if nothing may, or if there are actions */
    bool words_end_options;
    /* Optional, and ends with a NULL name. The first is the default. If `words` is set, an action
     * is required, and `words` is what messages call it. */
    const struct action_row *actions;
    const struct option_row *options;
    const char *examples;                      /* lines, each ending in a newline */
    int (*run)(const struct options *options); /* returns the exit status */
};

/* A word, such as an exit status, and what it means. A list ends with a NULL name. */
struct term {
    const char *name;
    const char *meaning;
};

struct program {
    struct verb self;                /* with no `run` if there are verbs */
    const struct verb *const *verbs; /* optional, and ends with NULL */
    const struct term *guesses;      /* words mistaken for verbs, each with the right verb */
    int section;                     /* of the manual */
    const struct term *statuses;
};

#define OPTION_VERSION                                                                             \
    {                                                                                              \
        "--version", NULL, "show the version"                                                      \
    }

/* The environment variables that all of our programs read. */
extern const struct term program_variables[];

/* NULL if there is none of that name. */
const struct verb *program_find_verb(const struct program *program, const char *name,
                                     struct error *err);
const struct action_row *program_find_action(const struct verb *verb, const char *name,
                                             struct error *err);
/* "sandboxctl audit", or "sandboxd". The caller frees it. */
char *program_command(const struct program *program, const struct verb *verb);
