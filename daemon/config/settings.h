/* A set of named, checked settings, built up in layers: defaults, environment, config, session.
 *
 * Names are as in the config, with a dot for each level ("limits.memory"). Sizes are held in bytes
 * and durations in seconds. Asking for a name that is not in the table is a bug, and aborts. */
#pragma once

#include "proto/json.h"

enum setting_type {
    SETTING_BOOL,
    SETTING_COUNT,
    SETTING_NUMBER,
    SETTING_SIZE,
    SETTING_DURATION,
    SETTING_TEXT,
    SETTING_TEXTS,     /* an array of them; one alone is taken as an array of one */
    SETTING_VARIABLES, /* an object of them */
    SETTING_JSON,      /* whatever its `check` accepts */
};

enum setting_flag {
    SETTING_SHAPES_SANDBOX = 1, /* it goes into the spec */
    SETTING_ZERO_IS_NONE = 2,   /* 0 is allowed whatever `least` is, and means no limit */
    SETTING_NOT_INHERITED = 4,  /* other profiles do not get it from "default" */
    SETTING_SECRET = 8,         /* its value is never shown */
    /* What a session of another uid may change. It cannot change a setting that has none of these.
     */
    SETTING_ANYONE_MAY_SET = 16,
    SETTING_LOWER_IS_TIGHTER = 32,
    SETTING_HIGHER_IS_TIGHTER = 64,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order in which a row reads */
struct setting {
    const char *name;
    enum setting_type type;
    const char *fallback; /* JSON text */
    const char *help;
    unsigned flags;
    double least;
    double most;
    const char *choices; /* for text: the valid values, between spaces */
    int (*check)(const struct json *value, struct error *err);
};

/* In settings_table.c. Each ends with a row whose name is NULL. */
extern const struct setting settings_of_daemon[];
extern const struct setting settings_of_profile[];

struct settings;

struct settings *settings_new(const struct setting *table);
/* With `inheriting`, settings that are not inherited go back to their defaults. */
struct settings *settings_copy(const struct settings *settings, bool inheriting);
void settings_free(struct settings *settings);

/* NULL if the table has no such row. */
const struct setting *settings_row(const struct settings *settings, const char *name);
/* `origin` says where the value came from. An error starts with the setting's name. */
int settings_set(struct settings *settings, const char *name, const struct json *value,
                 const char *origin, struct error *err);
/* Sets every member of an object as it stands in the config. A null member is left alone. */
int settings_apply(struct settings *settings, const struct json *object, const char *origin,
                   struct error *err);

const struct json *settings_get(const struct settings *settings, const char *name);
double settings_number(const struct settings *settings, const char *name);
const char *settings_text(const struct settings *settings, const char *name);
/* NULL while it has its built-in default. */
const char *settings_origin(const struct settings *settings, const char *name);
/* Whether a setting differs in `changed` in a way that only the daemon's owner may ask for. */
bool settings_loosen(const struct settings *base, const struct settings *changed, const char *name);
/* A flat object of the settings that have all of `flags`. */
struct json *settings_select(const struct settings *settings, unsigned flags);
