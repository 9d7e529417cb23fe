/* Command lines, parsed and described from a table. */
#pragma once

#include "proto/json.h"

#define EXIT_USAGE 2

struct option_row {
    const char *name;     /* "--profile" */
    const char *argument; /* "NAME", or NULL for a flag */
    const char *help;
    const char *alias; /* "-c" */
};

struct options {
    struct json *values; /* by each row's name */
    struct strv words;   /* what is not an option */
};

#define autooptions CLEANUP(options_free)

/* `rows` ends with one whose name is NULL. --help and -h are always known. With `words_end_options`
 * all that follows the first word is words, as it is after "--". */
int options_parse(const struct option_row *rows, char *const *argv, bool words_end_options,
                  struct options *options, struct error *err);
/* NULL if it was not given, and "" for a flag that was. */
const char *options_get(const struct options *options, const char *name);
void options_print(const struct option_row *rows);
void options_free(struct options *options);
