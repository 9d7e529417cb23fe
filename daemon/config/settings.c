#include "daemon/config/settings.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

struct value {
    struct json *json;
    char *origin;
};

struct settings {
    const struct setting *table;
    size_t count;
    struct value values[];
};

static struct json *fallback_of(const struct setting *row)
{
    struct json *value;
    if (json_parse(row->fallback, strlen(row->fallback), &value, NULL) < 0)
        abort();
    return value;
}

static struct settings *allocate(const struct setting *table)
{
    size_t count = 0;
    while (table[count].name)
        count++;
    struct settings *settings = mem_alloc(sizeof *settings + count * sizeof(struct value));
    settings->table = table;
    settings->count = count;
    return settings;
}

struct settings *settings_new(const struct setting *table)
{
    struct settings *settings = allocate(table);
    for (size_t i = 0; i < settings->count; i++)
        settings->values[i].json = fallback_of(&table[i]);
    return settings;
}

struct settings *settings_copy(const struct settings *settings, bool inheriting)
{
    struct settings *copy = allocate(settings->table);
    for (size_t i = 0; i < copy->count; i++) {
        const struct value *value = &settings->values[i];
        if (inheriting && (copy->table[i].flags & SETTING_NOT_INHERITED))
            copy->values[i].json = fallback_of(&copy->table[i]);
        else
            copy->values[i] = (struct value){json_copy(value->json), mem_strdup(value->origin)};
    }
    return copy;
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; settings && i < settings->count; i++) {
        json_free(settings->values[i].json);
        free(settings->values[i].origin);
    }
    free(settings);
}

const struct setting *settings_row(const struct settings *settings, const char *name)
{
    for (const struct setting *row = settings->table; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

static struct json *wrong_type(const struct json *value, const char *wanted, struct error *err)
{
    error_set(err, EINVAL, "must be %s, not %s", wanted, json_type_name(json_type(value)));
    return NULL;
}

static struct units_text spell(const struct setting *row, double number)
{
    struct units_text text = units_duration(number);
    if (row->type == SETTING_SIZE)
        return units_size((uint64_t)number);
    if (row->type != SETTING_DURATION)
        text.text[strlen(text.text) - 1] = '\0';
    return text;
}

static struct json *convert_number(const struct setting *row, const struct json *value,
                                   struct error *err)
{
    const char *text = json_scalar(value);
    if (!text)
        return wrong_type(value, "a number", err);
    double number = 0;
    uint64_t bytes = 0;
    int result = row->type == SETTING_SIZE       ? units_parse_size(text, &bytes, err)
                 : row->type == SETTING_DURATION ? units_parse_duration(text, &number, err)
                                                 : units_parse_number(text, &number, err);
    number += (double)bytes;
    if (result == 0 && row->type == SETTING_COUNT && number != (double)(int64_t)number)
        result = error_set(err, EINVAL, "%s is not a whole number", text);
    bool none = number == 0 && (row->flags & SETTING_ZERO_IS_NONE);
    if (result == 0 && !none && (number < row->least || number > row->most))
        result = error_set(err, ERANGE, "%s is not between %s and %s%s", spell(row, number).text,
                           spell(row, row->least).text, spell(row, row->most).text,
                           row->type == SETTING_SIZE ? "; give a unit, as in 512m" : "");
    return result < 0 ? NULL : json_new_double(number);
}

static struct json *convert_bool(const struct json *value, struct error *err)
{
    const char *text = json_scalar(value);
    if (json_type(value) == JSON_BOOL)
        return json_copy(value);
    if (text && (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0))
        return json_new_bool(strcasecmp(text, "true") == 0);
    return wrong_type(value, "true or false", err);
}

static struct json *convert_text(const char *choices, const struct json *value, struct error *err)
{
    const char *text = json_scalar(value);
    if (!text)
        return wrong_type(value, "a string", err);
    if (strlen(text) != json_length(value)) {
        error_set(err, EINVAL, "must not hold a NUL character");
        return NULL;
    }
    if (!choices)
        return json_new_string(text);

    autostrv struct strv valid = {0};
    struct text_nearest nearest = {.typed = text};
    strv_split(&valid, choices, " ");
    STRV_FOREACH (choice, &valid) {
        if (strcasecmp(text, choice) == 0)
            return json_new_string(choice);
        text_nearest_offer(&nearest, choice);
    }
    autofree char *list = strv_join(&valid, ", ");
    error_set(err, EINVAL, "\"%.60s\" is not one of %s; did you mean \"%s\"?", text, list,
              nearest.best);
    return NULL;
}

static struct json *convert_texts(const struct setting *row, const struct json *value,
                                  struct error *err)
{
    bool named = row->type == SETTING_VARIABLES;
    bool single = !named && json_scalar(value);
    if (!single && json_type(value) != (named ? JSON_OBJECT : JSON_ARRAY))
        return wrong_type(value, named ? "an object of strings" : "an array of strings", err);
    autojson struct json *texts = named ? json_new_object() : json_new_array();
    for (const struct json *item = single ? value : json_first(value); item;
         item = single ? NULL : json_next(item)) {
        const char *key = named ? json_key(item) : NULL;
        if (key && (!*key || strchr(key, '='))) {
            error_set(err, EINVAL, "\"%.60s\" cannot be the name of a variable", key);
            return NULL;
        }
        if (!json_add(texts, key, convert_text(NULL, item, err))) {
            error_wrap(err, 0, "%s", key ? key : "each item");
            return NULL;
        }
    }
    return TAKE(texts);
}

static struct json *convert(const struct setting *row, const struct json *value, struct error *err)
{
    switch (row->type) {
    case SETTING_BOOL:
        return convert_bool(value, err);
    case SETTING_TEXT:
        return convert_text(row->choices, value, err);
    case SETTING_TEXTS:
    case SETTING_VARIABLES:
        return convert_texts(row, value, err);
    case SETTING_JSON:
        return json_copy(value);
    default:
        return convert_number(row, value, err);
    }
}

static const char *last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* The best suggestion is the same key at another level. */
static int refuse_unknown(const struct settings *settings, const char *name, struct error *err)
{
    struct text_nearest nearest = {.typed = name};
    autostrv struct strv groups = {0};
    for (const struct setting *row = settings->table; row->name; row++) {
        text_nearest_offer(&nearest, row->name);
        if (text_equal(last_part(row->name), last_part(name)))
            nearest = (struct text_nearest){name, row->name, 0};
        if (strchr(row->name, '.')) {
            strv_printf(&groups, "%.*s", (int)strcspn(row->name, "."), row->name);
            text_nearest_offer(&nearest, groups.items[groups.count - 1]);
        }
    }
    const char *nested = NULL; /* the last that fits, as above: limits.memory, and not a pod's */
    for (const struct setting *row = settings_of_profile; row->name && nearest.distance; row++)
        if (text_equal(last_part(row->name), name) ||
            (text_after(row->name, name) && row->name[strlen(name)] == '.'))
            nested = text_after(row->name, name) ? name : row->name;
    if (nested)
        return error_set(err, EINVAL, "%s: unknown key here; did you mean profiles.default.%s?",
                         name, nested);
    return error_set(err, EINVAL, "%.80s: unknown key; did you mean \"%s\"?", name, nearest.best);
}

int settings_set(struct settings *settings, const char *name, const struct json *value,
                 const char *origin, struct error *err)
{
    const struct setting *row = settings_row(settings, name);
    if (!row)
        return refuse_unknown(settings, name, err);
    autojson struct json *converted = convert(row, value, err);
    if (!converted || (row->check && row->check(converted, err) < 0))
        return error_wrap(err, -EINVAL, "%s", name);
    struct value *kept = &settings->values[row - settings->table];
    json_free(kept->json);
    kept->json = TAKE(converted);
    mem_replace(&kept->origin, origin);
    return 0;
}

static bool is_group(const struct settings *settings, const char *name)
{
    for (const struct setting *row = settings->table; row->name; row++)
        if (text_after(row->name, name) && row->name[strlen(name)] == '.')
            return true;
    return false;
}

static int apply_group(struct settings *settings, const char *group, const struct json *object,
                       const char *origin, struct error *err)
{
    if (json_type(object) != JSON_OBJECT) {
        wrong_type(object, "an object", err);
        return group ? error_wrap(err, -EINVAL, "%s", group) : -EINVAL;
    }
    JSON_FOREACH (member, object) {
        autofree char *name =
            mem_printf("%s%s%s", group ? group : "", group ? "." : "", json_key(member));
        bool nested = is_group(settings, name);
        if (json_type(member) == JSON_NULL && (nested || settings_row(settings, name)))
            continue;
        int result = nested ? apply_group(settings, name, member, origin, err)
                            : settings_set(settings, name, member, origin, err);
        if (result < 0)
            return result;
    }
    return 0;
}

int settings_apply(struct settings *settings, const struct json *object, const char *origin,
                   struct error *err)
{
    return apply_group(settings, NULL, object, origin, err);
}

static const struct value *value_of(const struct settings *settings, const char *name)
{
    const struct setting *row = settings_row(settings, name);
    if (!row)
        abort();
    return &settings->values[row - settings->table];
}

const struct json *settings_get(const struct settings *settings, const char *name)
{
    return value_of(settings, name)->json;
}

double settings_number(const struct settings *settings, const char *name)
{
    const struct json *value = settings_get(settings, name);
    return json_double(value, json_true(value)); /* a limit that is a switch is 0 when it is off */
}

const char *settings_text(const struct settings *settings, const char *name)
{
    return json_string(settings_get(settings, name));
}

const char *settings_origin(const struct settings *settings, const char *name)
{
    return value_of(settings, name)->origin;
}

static double extent(const struct settings *settings, const struct setting *row)
{
    double number = settings_number(settings, row->name);
    return number == 0 && (row->flags & SETTING_ZERO_IS_NONE) ? INFINITY : number;
}

bool settings_loosen(const struct settings *base, const struct settings *changed, const char *name)
{
    const struct setting *row = settings_row(base, name);
    if (row->flags & SETTING_LOWER_IS_TIGHTER)
        return extent(changed, row) > extent(base, row);
    if (row->flags & SETTING_HIGHER_IS_TIGHTER)
        return extent(changed, row) < extent(base, row);
    return !(row->flags & SETTING_ANYONE_MAY_SET) &&
           !json_equal(settings_get(base, name), settings_get(changed, name));
}

struct json *settings_select(const struct settings *settings, unsigned flags)
{
    struct json *selected = json_new_object();
    for (size_t i = 0; i < settings->count; i++)
        if ((settings->table[i].flags & flags) == flags)
            json_add(selected, settings->table[i].name, json_copy(settings->values[i].json));
    return selected;
}
