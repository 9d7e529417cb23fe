/* The config file: its settings, profiles and servers, and what a session may make of a profile. */
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "daemon/config/config.h"
#include "daemon/upstream/definition.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "hunter2hunter2"

/* Whether loading it would look up a user. */
static bool is_off_limits(const struct json *value, const char *key)
{
    const char *text = json_scalar(value);
    if (text && text_equal(key, "users")) {
        const char *id = text + (*text == '@');
        return !text_equal(text, "*") && (!*id || id[strspn(id, "0123456789")]);
    }
    JSON_FOREACH (child, value)
        if (is_off_limits(child, json_key(child) ? json_key(child) : key))
            return true;
    return false;
}

/* Each value that was set is within its bounds, and means the same when it is set again. */
static void check_settings(const struct settings *settings, const struct setting *table)
{
    struct settings *again = settings_copy(settings, false);
    for (const struct setting *row = table; row->name; row++) {
        if (!settings_origin(settings, row->name))
            continue;
        const struct json *value = settings_get(settings, row->name);
        HOLDS(settings_set(again, row->name, value, "again", NULL) == 0);
        HOLDS(json_equal(settings_get(again, row->name), value));
        double number = json_double(value, 0);
        HOLDS(row->type == SETTING_JSON || number == 0 ||
              (number >= row->least && number <= row->most));
    }
    settings_free(again);
}

/* Another user who asks for these limits gets none that is looser than the profile's. */
static void check_session(const struct profile *base, const struct json *limits)
{
    autojson struct json *hello = json_new_object();
    json_set(hello, "limits", json_copy(limits));
    autostrv struct strv warnings = {0};
    struct error err = {""};
    struct identity stranger = {.uid = geteuid() + 1};
    struct client_hello *parsed = client_hello_parse(json_copy(hello));
    struct profile *profile =
        profile_for_session(base, parsed, &stranger, &(struct session_folders){0}, &warnings, &err);
    client_hello_free(parsed);
    HOLDS(profile || *err.text);
    for (const struct setting *row = settings_of_profile; profile && row->name; row++) {
        double most =
            text_after(row->name, "limits.") ? settings_number(base->settings, row->name) : 0;
        double has = settings_number(profile->settings, row->name);
        HOLDS(most == 0 || (has > 0 && has <= most));
    }
    HOLDS(!profile || profile_timeout(profile, 1e9) <= profile_timeout(base, 1e9));
    profile_unref(profile);
}

static void check_server(const struct json *entry, bool spells_secret)
{
    autojson struct json *env = json_new_object();
    json_set_string(env, "HOME", "/nonexistent");
    json_set_string(env, "PATH", "/nonexistent");
    json_set_string(env, "TOKEN", SECRET);
    struct client_env client_env = {.owner = true, .env = env, .cwd = "/nonexistent"};
    client_env_note_started_by_client(); /* keeps our own environment out of it */

    struct definition *definition = NULL;
    struct error err = {""};
    if (definition_parse(json_key(entry), entry, &client_env, &definition, &err) < 0) {
        HOLDS(!definition && *err.text && (spells_secret || !strstr(err.text, SECRET)));
        return;
    }
    HOLDS(!definition->url != !definition->argv.count);
    JSON_FOREACH (header, definition->headers)
        HOLDS(!strpbrk(json_key(header), ":\r\n") && !strpbrk(json_string(header), "\r\n"));

    autobuf struct buf shown = {0};
    secrets_redact(definition->secrets, &shown, definition->identity, strlen(definition->identity));
    HOLDS(fuzz_is_utf8(buf_text(&shown), shown.length));
    HOLDS(spells_secret || !strstr(buf_text(&shown), SECRET));
    definition_unref(definition);
}

void fuzz_config(const char *data, size_t size)
{
    autojson struct json *document = NULL;
    json_parse_relaxed(data, size, &document, NULL);
    if (is_off_limits(document, ""))
        return;
    autoclose int file = file_in_memory(data, size);
    autofree char *path = mem_printf("/proc/self/fd/%d", file);
    struct error err = {""};
    struct config *config = config_load(path, &err);
    if (!config) {
        HOLDS(strstr(err.text, path));
        return;
    }
    HOLDS(config->found && text_equal(config->profiles[0]->name, CONFIG_DEFAULT_PROFILE));
    check_settings(config->settings, settings_of_daemon);
    for (size_t i = 0; i < config->profile_count; i++)
        check_settings(config->profiles[i]->settings, settings_of_profile);
    JSON_FOREACH (written, json_get(document, "profiles"))
        if (json_get(written, "limits"))
            check_session(config->profiles[0], json_get(written, "limits"));

    autofree char *text = json_text(document);
    const struct json *servers = json_get(document, "mcpServers");
    JSON_FOREACH (entry, json_type(servers) == JSON_OBJECT ? servers : NULL)
        check_server(entry, strstr(text, "hunter"));
    config_free(config);
}
