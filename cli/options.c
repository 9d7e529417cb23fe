#include "cli/options.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "cli/suggest.h"

static const struct option_row help_row = {"--help", NULL, "show this help", "-h"};

const struct option_row *options_first(const struct option_row *rows)
{
    return rows->name ? rows : &help_row;
}

const struct option_row *options_next(const struct option_row *row)
{
    return row == &help_row ? NULL : options_first(row + 1);
}

const struct option_row *options_find(const struct option_row *rows, const char *word)
{
    autofree char *name = mem_copy(word, strcspn(word, "="));
    for (const struct option_row *row = options_first(rows); row; row = options_next(row))
        if (text_equal(name, row->name) || text_equal(name, row->alias))
            return row;
    return NULL;
}

bool options_applies(const struct option_row *row, const char *action)
{
    autostrv struct strv actions = {0};
    strv_split(&actions, row->actions ? row->actions : action, " ");
    return strv_contains(&actions, action);
}

static int check_choice(const struct option_row *row, const char *value, struct error *err)
{
    autostrv struct strv choices = {0};
    strv_split(&choices, row->choices, " ");
    return strv_contains(&choices, value) ? 0 : suggest_instead(row->name, value, &choices, err);
}

static int refuse_unknown(const struct option_row *rows, const char *name, struct error *err)
{
    autostrv struct strv known = {0};
    for (const struct option_row *row = options_first(rows); row; row = options_next(row))
        if (row->help)
            STRV_ADD(&known, row->name, row->alias);
    return suggest_instead("option", name, &known, err);
}

static void add_value(struct options *options, const char *name, const char *value)
{
    json_set_string(options->values, name, value);
    struct json *all = json_edit(options->repeats, name);
    json_append(all ? all : json_set(options->repeats, name, json_new_array()),
                json_new_string(value));
}

int options_parse(const struct option_row *rows, char *const *argv, bool words_end_options,
                  struct options *options, struct error *err)
{
    options->values = json_new_object();
    options->repeats = json_new_object();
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
        const struct option_row *row = options_find(rows, name);
        if (!row)
            return refuse_unknown(rows, name, err);
        if (!row->argument && value)
            return error_set(err, EINVAL, "%s takes no value", name);
        if (row->argument && !value && !argv[1])
            return error_set(err, EINVAL, "%s needs a value: %s %s", name, name, row->argument);
        value = value ? value + 1 : row->argument ? *++argv : "";
        if (row->choices && check_choice(row, value, err) < 0)
            return -EINVAL;
        add_value(options, row->name, value);
    }
    return 0;
}

const char *options_get(const struct options *options, const char *name)
{
    return json_get_string(options->values, name);
}

const struct json *options_get_all(const struct options *options, const char *name)
{
    return json_get(options->repeats, name);
}

void options_free(struct options *options)
{
    json_free(TAKE(options->values));
    json_free(TAKE(options->repeats));
    strv_free(&options->words);
}
