#include "daemon/config/config.h"

#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "daemon/config/profile_builtin.h"
#include "proto/hello.h"

static int apply_environment(struct settings *settings, struct error *err)
{
    for (const struct hello_variable *row = hello_variables; row->name; row++) {
        const char *text = paths_variable(row->name);
        if (!text || !row->setting || !settings_row(settings, row->setting))
            continue;
        autojson struct json *value = json_new_string(text);
        if (settings_set(settings, row->setting, value, row->name, err) < 0)
            return error_wrap(err, -EINVAL, "%s", row->name);
    }
    return 0;
}

static int apply_profile(const struct config *config, const char *name, const struct json *written,
                         const struct json *built_in, struct settings *settings, struct error *err)
{
    const struct json *base = NULL;
    if (profile_builtin_base(built_in, name, written, &base, err) < 0 ||
        (base && settings_apply(settings, base, "the built-in profile", err) < 0))
        return -EINVAL;
    autojson struct json *own = json_copy(written);
    json_free(json_take(own, "extends"));
    return own ? settings_apply(settings, own, config->path, err) : 0;
}

static int add_profile(struct config *config, const char *name, struct settings *settings,
                       const struct json *built_in, struct error *err)
{
    const struct json *written = json_get(settings_get(config->settings, "profiles"), name);
    struct profile *profile = NULL;
    if (apply_profile(config, name, written, built_in, settings, err) < 0)
        settings_free(settings);
    else
        profile = profile_new(name, settings, err);
    if (!profile) {
        struct error cause = *err;
        return error_set(err, EINVAL, "%s: profiles.%s%s%s", config->path, name,
                         written && json_type(written) != JSON_OBJECT ? ": " : ".", cause.text);
    }
    config->profiles = mem_resize(config->profiles, config->profile_count + 1, sizeof(void *));
    config->profiles[config->profile_count++] = profile;
    return 0;
}

static struct profile *find(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->profile_count; i++)
        if (text_equal(config->profiles[i]->name, name))
            return config->profiles[i];
    return NULL;
}

static int add_default_profile(struct config *config, const struct json *built_in,
                               struct error *err)
{
    struct settings *settings = settings_new(settings_of_profile);
    settings_set(settings, "require_cgroups", settings_get(config->settings, "require_cgroups"),
                 settings_origin(config->settings, "require_cgroups"), NULL);
    int result = apply_environment(settings, err);
    if (result < 0)
        settings_free(settings);
    return result < 0 ? result
                      : add_profile(config, CONFIG_DEFAULT_PROFILE, settings, built_in, err);
}

static int add_profiles(struct config *config, struct error *err)
{
    const struct json *written = settings_get(config->settings, "profiles");
    if (json_type(written) != JSON_OBJECT)
        return error_set(err, EINVAL, "%s: profiles: must be an object of profiles by name, not %s",
                         config->path, json_type_name(json_type(written)));
    autojson struct json *built_in = profile_builtin_all();
    int result = add_default_profile(config, built_in, err);
    /* Its output_mode is only a default: one that the user chose for all profiles is inherited. */
    if (result == 0 && settings_origin(config->profiles[0]->settings, "output_mode"))
        json_free(json_take(json_edit(built_in, "code-mode"), "output_mode"));
    const struct json *const sources[] = {written, built_in};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        JSON_FOREACH (member, sources[i]) {
            const char *name = json_key(member);
            if (result == 0 && !find(config, name))
                result =
                    add_profile(config, name, settings_copy(config->profiles[0]->settings, true),
                                built_in, err);
        }
    }
    return result;
}

/* A server's entry, pasted in at the top, would otherwise be taken for a misspelt setting. */
static int refuse_stray_server(const struct json *document, struct error *err)
{
    JSON_FOREACH (member, json_type(document) == JSON_OBJECT ? document : NULL) {
        const char *key = json_key(member);
        if (text_equal(key, "servers") ||
            (json_get_string(member, "command") && !text_equal(key, "mcpServers")))
            return error_set(err, EINVAL, "%.80s: unknown key; servers go under \"mcpServers\"",
                             key);
    }
    return 0;
}

static int read_file(struct config *config, struct error *err)
{
    autojson struct json *document = NULL;
    int result = json_parse_file(config->path, &document, err);
    config->found = result != -ENOENT;
    if (result < 0)
        return config->found ? result : 0;
    json_free(json_take(document, "$schema"));
    if ((result = refuse_stray_server(document, err)) == 0)
        result = settings_apply(config->settings, document, config->path, err);
    return result < 0 ? error_wrap(err, result, "%s", config->path) : 0;
}

static int compile_redaction(struct config *config, struct error *err)
{
    config->redaction =
        redaction_new(settings_get(config->settings, "audit.redact"),
                      json_true(settings_get(config->settings, "audit.redact_secrets")), err);
    return config->redaction ? 0 : error_wrap(err, -EINVAL, "%s: audit.redact", config->path);
}

struct config *config_load(const char *path, struct error *err)
{
    struct config *config = mem_alloc(sizeof *config);
    config->path = mem_strdup(path);
    config->settings = settings_new(settings_of_daemon);
    if (apply_environment(config->settings, err) == 0 && read_file(config, err) == 0 &&
        compile_redaction(config, err) == 0 && add_profiles(config, err) == 0)
        return config;
    config_free(config);
    if (err) { /* it may quote a value */
        autofree char *words = credentials_redacted(err->text);
        error_set(err, EINVAL, "%s", words);
    }
    return NULL;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->profile_count; i++)
        profile_unref(config->profiles[i]);
    free(config->profiles);
    settings_free(config->settings);
    redaction_free(config->redaction);
    free(config->path);
    free(config);
}

struct profile *config_profile(const struct config *config, const char *name,
                               const struct identity *peer, struct error *err)
{
    name = name ? name : CONFIG_DEFAULT_PROFILE;
    struct profile *profile = find(config, name);
    if (profile && profile_admits(profile, peer))
        return profile;

    autostrv struct strv names = {0};
    for (size_t i = 0; i < config->profile_count; i++)
        if (profile_admits(config->profiles[i], peer))
            STRV_ADD(&names, config->profiles[i]->name);
    autofree char *list = strv_join(&names, ", ");
    if (identity_is_owner(peer))
        error_set(err, ENOENT, "there is no profile \"%.60s\" in %s; the profiles are: %s", name,
                  config->path, list);
    else
        error_set(err, EPERM, "no profile \"%.60s\" lists uid %u in its \"users\"; yours are: %s",
                  name, peer->uid, names.count ? list : "none");
    return NULL;
}

bool config_serves(const struct config *config, const struct identity *peer)
{
    for (size_t i = 0; i < config->profile_count; i++)
        if (peer ? profile_admits(config->profiles[i], peer)
                 : json_length(config->profiles[i]->users) > 0)
            return true;
    return false;
}
