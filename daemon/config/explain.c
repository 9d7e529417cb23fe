#include "daemon/config/explain.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/config/config.h"
#include "daemon/config/host_folder.h"
#include "daemon/config/host_mounts.h"

#define HIDDEN "(hidden)"

/* A user's name may be a token, a password may hold any character, and a query often has a key. */
static struct json *url_without_secrets(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *user = scheme_end ? scheme_end + strlen("://") : url;
    const char *at_sign = strrchr(user, '@');
    const char *place = at_sign ? at_sign : user;
    size_t query = strcspn(user, "?#");
    int shown = user + query < place ? 0 : (int)(user + query - place);
    autofree char *bare = mem_printf("%.*s%s%.*s%s", (int)(user - url), url, at_sign ? HIDDEN : "",
                                     shown, place, user[query] ? "?" HIDDEN : "");
    autofree char *text = credentials_redacted(bare);
    return json_new_string(text);
}

static struct json *without_credentials(const struct json *value)
{
    if (json_string(value)) {
        autofree char *text = credentials_redacted(json_string(value));
        return json_new_string(text);
    }
    if (json_type(value) < JSON_ARRAY)
        return json_copy(value);
    struct json *copy = json_type(value) == JSON_ARRAY ? json_new_array() : json_new_object();
    JSON_FOREACH (item, value)
        json_add(copy, json_key(item), without_credentials(item));
    return copy;
}

/* Secrets are hidden, and objects, which may hold some, are shown by their keys alone. */
static struct json *presentable(const struct setting *row, const struct json *value)
{
    if (row->flags & SETTING_SECRET && json_length(value))
        return json_new_string(HIDDEN);
    if (text_equal(strrchr(row->name, '.'), ".url"))
        return url_without_secrets(json_string(value));
    if (json_type(value) != JSON_OBJECT)
        return without_credentials(value);
    struct json *keys = json_new_array();
    JSON_FOREACH (member, value)
        json_append(keys, json_new_string(json_key(member)));
    return keys;
}

static char *spell(const struct setting *row, const struct json *value)
{
    if (row->type == SETTING_SIZE)
        return mem_strdup(units_size((uint64_t)json_int(value, 0)).text);
    if (row->type == SETTING_DURATION)
        return mem_strdup(units_duration(json_double(value, 0)).text);
    return json_string(value) ? mem_strdup(json_string(value)) : json_text(value);
}

static void add_settings(struct json *rows, const struct setting *table,
                         const struct settings *settings, const char *profile)
{
    for (const struct setting *row = table; row->name; row++) {
        const char *origin = settings_origin(settings, row->name);
        struct json *entry = json_append(rows, json_new_object());
        json_set_string(entry, "name", row->name);
        json_set_string(entry, "profile", profile);
        autofree char *text = spell(
            row, json_set(entry, "value", presentable(row, settings_get(settings, row->name))));
        json_set_string(entry, "text", text);
        json_set_string(entry, "origin", origin ? origin : "default");
        json_set_string(entry, "help", row->help);
    }
}

static struct json *explain(const struct profile *profile, const struct json *query,
                            struct error *err)
{
    const char *name = json_get_string(query, "tool");
    bool upstream = strchr(name, '/');
    struct tool inner = {.traits =
                             json_true(json_get(query, "destructive")) ? TOOL_DESTRUCTIVE : 0};
    const struct tool *tool = upstream ? &inner : tool_find(name);
    autojson struct json *arguments = json_copy(json_get(query, "arguments"));
    if (!tool) {
        error_set(err, ENOENT, "there is no tool \"%.80s\"; give a tool's name, or server/tool",
                  name);
        return NULL;
    }
    if (json_length(arguments) && tool_validate(tool, arguments, err) < 0)
        return NULL;

    struct verdict verdict = profile_judge(profile, tool, name, arguments, upstream);
    struct json *answer = json_new_object();
    json_set_string(answer, "action", policy_action_name(verdict.action));
    autofree char *rule = verdict.rule ? credentials_redacted(verdict.rule) : NULL;
    json_set_string(answer, "rule", rule);
    return answer;
}

/* The profile that a session with this hello would get. */
static struct profile *resolve_profile(const struct config *config,
                                       const struct client_hello *hello, struct error *err)
{
    struct identity owner = {.uid = geteuid()};
    autostrv struct strv none = {0};
    const struct profile *base = config_profile(config, hello->profile, &owner, err);
    if (!base)
        return NULL;
    const struct json *roots = settings_get(base->settings, "workspace_roots");
    autofree char *folder =
        hello->folder ? host_folder_allow(hello, roots, &owner, &none, err) : NULL;
    if (hello->folder && !folder)
        return NULL;
    autojson struct json *mounts =
        host_mounts_allow(hello, roots, settings_get(base->settings, "hide"), &owner, &none, err);
    struct session_folders folders = {.workspace = folder, .mounts = mounts};
    return mounts ? profile_for_session(base, hello, &owner, &folders, &none, err) : NULL;
}

static struct json *inspect(const struct config *config, const struct json *query,
                            struct error *err)
{
    struct client_hello *hello = client_hello_parse(json_copy(query));
    struct profile *profile = resolve_profile(config, hello, err);
    client_hello_free(hello);
    if (!profile)
        return NULL;

    struct json *answer;
    if (json_get_string(query, "tool")) {
        answer = explain(profile, query, err);
    } else {
        answer = json_new_object();
        json_set_string(answer, "file", config->path);
        json_set_bool(answer, "found", config->found);
        struct json *rows = json_set(answer, "settings", json_new_array());
        add_settings(rows, settings_of_daemon, config->settings, NULL);
        add_settings(rows, settings_of_profile, profile->settings, profile->name);
    }
    profile_unref(profile);
    return answer;
}

struct json *explain_config(const struct json *query, struct error *err)
{
    const char *file = json_get_string(query, "file");
    autofree char *path = file ? mem_strdup(file) : paths_config();
    struct config *config = config_load(path, err);
    struct json *answer = NULL;
    if (config && file && !config->found)
        error_set(err, ENOENT, "there is no file %s", file);
    else if (config)
        answer = inspect(config, query, err);
    config_free(config);
    return answer;
}
