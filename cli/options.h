/* Options, parsed from a table. */
#pragma once

#include "proto/json.h"

#define EXIT_USAGE 2

struct option_row {
    const char *name;     /* "--profile" */
    const char *argument; /* "NAME", or NULL for a flag. FILE and DIR complete as such. */
    const char *help;     /* NULL hides it: it is for our own programs */
    const char *alias;    /* "-c" */
    const char *choices;  /* optional: the allowed values, space-separated */
    const char *actions;  /* optional: the actions that take it, space-separated */
};

struct options {
    struct json *values;             /* by each row's name */
    struct json *repeats;            /* likewise: an array of every value that was given */
    struct strv words;               /* what is not an option */
    const struct action_row *action; /* named by the first word, or the verb's default */
};

#define autooptions CLEANUP(options_free)

/* Iterate over a table, which ends with a NULL name, and then over the row for --help. */
const struct option_row *options_first(const struct option_row *rows);
const struct option_row *options_next(const struct option_row *row);
/* The row that `word` names, as in "-c" or "--code=1"; NULL if there is none. */
const struct option_row *options_find(const struct option_row *rows, const char *word);
bool options_applies(const struct option_row *row, const char *action);

/* With `words_end_options`, the first word that is not an option acts like "--". */
int options_parse(const struct option_row *rows, char *const *argv, bool words_end_options,
                  struct options *options, struct error *err);
/* NULL if it was not given, and "" for a flag that was. */
const char *options_get(const struct options *options, const char *name);
/* An array of every value that was given, for an option that may be repeated; or NULL. */
const struct json *options_get_all(const struct options *options, const char *name);
void options_free(struct options *options);
