#include "daemon/config/profile.h"

#include <fnmatch.h>

#include "proto/hello.h"

/* `extra` holds members for the spec that are not settings. It and `settings` are taken over. */
static struct profile *assemble(const char *name, struct settings *settings, struct json *users,
                                struct json *extra, struct error *err)
{
    struct json *shape = settings_select(settings, SETTING_SHAPES_SANDBOX);
    JSON_FOREACH (member, extra)
        json_set(shape, json_key(member), json_copy(member));
    json_free(extra);
    const struct json *hosts = settings_get(settings, "network.allow");
    json_set_bool(shape, "has_proxy", json_length(hosts) > 0);

    struct profile *profile = mem_alloc(sizeof *profile);
    *profile = (struct profile){mem_strdup(name), settings, spec_new(shape, err), users, 1};
    if (profile->spec && users &&
        !(profile->policy = policy_new(settings_get(settings, "policy"), err)))
        error_wrap(err, 0, "policy");
    if (profile->policy && (profile->allowlist = allowlist_new(hosts, err)))
        return profile;
    profile_unref(profile);
    return NULL;
}

struct profile *profile_new(const char *name, struct settings *settings, struct error *err)
{
    return assemble(name, settings, identity_resolve(settings_get(settings, "users"), err), NULL,
                    err);
}

struct overrides {
    const struct profile *base;
    const struct identity *peer;
    struct settings *settings;
    struct strv *warnings;
};

static int override(struct overrides *overrides, const char *name, const struct json *value,
                    const char *origin, struct error *err)
{
    struct settings *tried = settings_copy(overrides->settings, false);
    int result = settings_set(tried, name, value, origin, err);
    if (result < 0) {
        error_wrap(err, result, "%s", origin);
    } else if (!identity_is_owner(overrides->peer) &&
               settings_loosen(overrides->base->settings, tried, name)) {
        strv_printf(overrides->warnings,
                    "%s is ignored: on another user's daemon it may only tighten a limit", origin);
    } else {
        settings_free(overrides->settings);
        overrides->settings = TAKE(tried);
    }
    settings_free(tried);
    return result;
}

static int apply_overrides(struct overrides *overrides, const struct client_hello *hello,
                           struct error *err)
{
    int result = 0;
    for (const struct hello_variable *row = hello_variables; row->name && result == 0; row++) {
        const struct json *value = json_get(hello->env, row->name);
        if (row->setting && row->per_session && json_length(value))
            result = override(overrides, row->setting, value, row->name, err);
    }

    JSON_FOREACH (limit, hello->limits) {
        autofree char *name = mem_printf("limits.%s", json_key(limit));
        if (result == 0)
            result = override(overrides, name, limit, name, err);
    }
    return result;
}

struct profile *profile_for_session(const struct profile *base, const struct client_hello *hello,
                                    const struct identity *peer, const char *folder,
                                    struct strv *warnings, struct error *err)
{
    struct overrides overrides = {base, peer, settings_copy(base->settings, false), warnings};

    if (apply_overrides(&overrides, hello, err) < 0) {
        settings_free(overrides.settings);
        return NULL;
    }
    struct json *extra = json_new_object();
    if (folder) {
        json_set_string(extra, "workspace_folder", folder);
        json_set_bool(extra, "workspace_read_only", hello->read_only);
    }
    return assemble(base->name, overrides.settings, json_copy(base->users), extra, err);
}

struct profile *profile_ref(struct profile *profile)
{
    profile->references++;
    return profile;
}

void profile_unref(struct profile *profile)
{
    if (!profile || --profile->references)
        return;
    settings_free(profile->settings);
    spec_unref(profile->spec);
    json_free(profile->users);
    policy_free(profile->policy);
    allowlist_free(profile->allowlist);
    free(profile->name);
    free(profile);
}

bool profile_admits(const struct profile *profile, const struct identity *peer)
{
    return identity_is_owner(peer) || identity_is_listed(peer, profile->users);
}

bool profile_offers(const struct profile *profile, const char *tool)
{
    JSON_FOREACH (pattern, settings_get(profile->settings, "tools"))
        if (fnmatch(json_string(pattern), tool, 0) == 0)
            return true;
    return false;
}

struct verdict profile_judge(const struct profile *profile, const struct tool *tool,
                             const char *name, const struct json *arguments, bool inner)
{
    if (!inner && !profile_offers(profile, name))
        return (struct verdict){ACTION_DENY,
                                "the profile's \"tools\", which does not list this one"};
    struct policy_case call = {tool, name, arguments, inner, spec_writes_to_host(profile->spec)};
    return policy_judge(profile->policy, &call);
}

double profile_timeout(const struct profile *profile, double seconds)
{
    double usual = settings_number(profile->settings, "limits.timeout");
    double most = settings_number(profile->settings, "limits.max_timeout");
    /* A user who raises only limits.timeout does not expect the default max_timeout to cap it. */
    if (usual > most && !settings_origin(profile->settings, "limits.max_timeout"))
        most = usual;
    seconds = seconds > 0 ? seconds : usual;
    return seconds < most ? seconds : most;
}
