/* Checking a call's arguments against its tool's descriptor. */
#include <errno.h>
#include <string.h>

#include "daemon/schema/repair.h"

static const struct {
    enum json_type json;
    const char *words;
} types[] = {
    [ARGUMENT_STRING] = {JSON_STRING, "a string"},
    [ARGUMENT_TEXT] = {JSON_STRING, "a string without NUL characters"},
    [ARGUMENT_SECONDS] = {JSON_NUMBER, "a number of seconds above 0"},
    [ARGUMENT_WAIT] = {JSON_NUMBER, "a number of seconds"},
    [ARGUMENT_COUNT] = {JSON_NUMBER, "a whole number from 1"},
    [ARGUMENT_BOOLEAN] = {JSON_BOOL, "true or false"},
    [ARGUMENT_TEXTS] = {JSON_ARRAY, "an array of strings without NUL characters"},
    [ARGUMENT_VARIABLES] = {JSON_OBJECT, "an object of variable names and strings"},
    [ARGUMENT_OBJECT] = {JSON_OBJECT, "an object"},
};

/* Returns the items as strings, since models write ["head", "-n", 3]; NULL if one cannot be. */
static struct json *normalise_texts(const struct json *value)
{
    bool named = json_type(value) == JSON_OBJECT;
    autojson struct json *texts = named ? json_new_object() : json_new_array();
    JSON_FOREACH (item, value) {
        const char *text = json_scalar(item);
        const char *key = json_key(item);
        if (!text || strlen(text) != json_length(item) || (named && (!*key || strchr(key, '='))))
            return NULL;
        json_add(texts, key, json_new_string(text));
    }
    return TAKE(texts);
}

/* Takes over `value`. Returns it, or what it stands for, or NULL if it is not of the type. */
static struct json *normalise(enum argument_type type, struct json *given)
{
    autojson struct json *value = given;
    if (json_type(value) == JSON_STRING && types[type].json != JSON_STRING) {
        autojson struct json *text = TAKE(value);
        json_parse(json_string(text), json_length(text), &value, NULL);
    }
    if (json_type(value) != types[type].json)
        return NULL;
    double number = json_double(value, 0);
    switch (type) {
    case ARGUMENT_TEXT:
        return json_is_text(value) ? TAKE(value) : NULL;
    case ARGUMENT_SECONDS:
        return number > 0 ? json_new_double(number < 1e9 ? number : 1e9) : NULL;
    case ARGUMENT_WAIT:
        return number >= 0 ? TAKE(value) : NULL;
    case ARGUMENT_COUNT:
        return number >= 1 && number == (double)json_int(value, 0)
                   ? json_new_int(json_int(value, 0))
                   : NULL;
    case ARGUMENT_TEXTS:
    case ARGUMENT_VARIABLES:
        return normalise_texts(value);
    default:
        return TAKE(value);
    }
}

static int check_choice(const struct argument *argument, const char *value, struct error *err)
{
    autostrv struct strv choices = {0};
    strv_split(&choices, argument->choices, " ");
    if (strv_contains(&choices, value))
        return 0;
    autofree char *list = strv_join(&choices, ", ");
    return error_set(err, EINVAL, "Argument '%s' must be one of: %s", argument->name, list);
}

static int validate_one(const struct argument *argument, struct json *arguments, struct error *err)
{
    const struct json *given = json_get(arguments, argument->name);
    if (!given) {
        return !argument->required
                   ? 0
                   : error_set(err, EINVAL, "Argument '%s' is missing; it must be %s",
                               argument->name, types[argument->type].words);
    }
    if (argument->type == ARGUMENT_STRING && json_string(given)) /* it may be large: no copy */
        return 0;

    struct json *value = normalise(argument->type, json_copy(given));
    if (!value) {
        /* The error leaves the value out: once truncated, a secret in it would not match
         * audit.redact. */
        bool number = json_type(given) == JSON_NUMBER && json_length(given) < 12;
        bool alike = json_type(given) == types[argument->type].json;
        return error_set(err, EINVAL, "Argument '%s' must be %s%s%s", argument->name,
                         types[argument->type].words, number || !alike ? ", not " : "",
                         number  ? json_scalar(given)
                         : alike ? ""
                                 : json_type_name(json_type(given)));
    }
    json_set(arguments, argument->name, value);
    return argument->choices ? check_choice(argument, json_string(value), err) : 0;
}

static int refuse_unknown(const struct tool *tool, const struct json *arguments, struct error *err)
{
    autostrv struct strv known = {0};
    autostrv struct strv unlisted = {0};
    for (const struct argument *argument = tool->arguments; argument->name; argument++)
        STRV_ADD(argument->unlisted ? &unlisted : &known, argument->name);
    JSON_FOREACH (member, arguments) {
        if (strv_contains(&known, json_key(member)) || strv_contains(&unlisted, json_key(member)))
            continue;
        autofree char *list = strv_join(&known, ", ");
        return error_set(err, EINVAL, "Unknown argument '%.60s'; %s takes %s", json_key(member),
                         tool->name, list);
    }
    return 0;
}

int tool_validate(const struct tool *tool, struct json *arguments, struct error *err)
{
    if (!tool->arguments)
        return 0;
    json_drop_nulls(arguments);
    int result = repair_arguments(tool, arguments, err);
    if (result == 0)
        result = refuse_unknown(tool, arguments, err);
    for (const struct argument *argument = tool->arguments; argument->name && !result; argument++)
        result = validate_one(argument, arguments, err);
    return result == 0 && tool->check ? tool->check(tool, arguments, err) : result;
}
