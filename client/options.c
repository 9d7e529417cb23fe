#include "client/options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static const struct option_row help_row = {"--help", NULL, "show this help", "-h"};

static const struct option_row *find(const struct option_row *rows, const char *name,
                                     struct error *err)
{
    struct text_nearest nearest = {.typed = name};
    for (const struct option_row *next = rows;; next++) {
        const struct option_row *row = next->name ? next : &help_row;
        if (text_equal(name, row->name) || text_equal(name, row->alias))
            return row;
        text_nearest_offer(&nearest, row->name);
        if (row == &help_row)
            break;
    }
    error_set(err, EINVAL, "unknown option %s; did you mean %s?", name, nearest.best);
    return NULL;
}

int options_parse(const struct option_row *rows, char *const *argv, bool words_end_options,
                  struct options *options, struct error *err)
{
    options->values = json_new_object();
    for (bool ended = false; *argv; argv++) {
        const char *word = *argv;
        if (ended || word[0] != '-' || !word[1]) {
            STRV_ADD(&options->words, word);
            ended |= words_end_options;
            continue;
        }
        if ((ended = text_equal(word, "--")))
            continue;
        autofree char *name = mem_copy(word, strcspn(word, "="));
        const char *value = strchr(word, '=');
        const struct option_row *row = find(rows, name, err);
        if (!row)
            return -EINVAL;
        if (!row->argument && value)
            return error_set(err, EINVAL, "%s takes no value", name);
        if (row->argument && !value && !argv[1])
            return error_set(err, EINVAL, "%s needs a value: %s %s", name, name, row->argument);
        json_set_string(options->values, row->name,
                        value           ? value + 1
                        : row->argument ? *++argv
                                        : "");
    }
    return 0;
}

const char *options_get(const struct options *options, const char *name)
{
    return json_get_string(options->values, name);
}

static void print_row(const struct option_row *row)
{
    autofree char *form =
        mem_printf("%s%s%s%s%s", row->alias ? row->alias : "", row->alias ? ", " : "", row->name,
                   row->argument ? " " : "", row->argument ? row->argument : "");
    printf("  %-22s %s\n", form, row->help);
}

void options_print(const struct option_row *rows)
{
    for (; rows->name; rows++)
        print_row(rows);
    print_row(&help_row);
}

void options_free(struct options *options)
{
    json_free(TAKE(options->values));
    strv_free(&options->words);
}
