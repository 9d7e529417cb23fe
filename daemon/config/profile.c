#include "daemon/config/profile.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "daemon/net/direct.h"
#include "daemon/net/service.h"
#include "pool/toolchains_user.h"
#include "proto/hello.h"

#define DISK_WORKSPACE_SIZE ((int64_t)20 << 30)

/* What the guest listens for. It learns nothing of a service but its name and its variable. */
static void add_network(struct json *shape, const struct settings *settings)
{
    const struct json *hosts = settings_get(settings, "network.allow");
    const struct json *services = settings_get(settings, "network.services");
    json_set_bool(shape, "has_proxy",
                  json_length(hosts) > 0 || json_length(services) > 0 ||
                      json_true(settings_get(settings, "network.ask")));
    json_set(shape, "services", service_variables(services));
    json_set(shape, "direct", direct_listeners(hosts));
}

/* `extra` holds members for the spec that are not settings. It and `settings` are taken over. */
static struct profile *assemble(const char *name, struct settings *settings, struct json *users,
                                struct json *extra, struct error *err)
{
    struct json *shape = settings_select(settings, SETTING_SHAPES_SANDBOX);
    JSON_FOREACH (member, extra)
        json_set(shape, json_key(member), json_copy(member));
    json_free(extra);
    const struct json *hosts = settings_get(settings, "network.allow");
    add_network(shape, settings);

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
    const struct settings *base;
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
               settings_loosen(overrides->base, tried, name)) {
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

/* The folder's own name for people, and a digest of its path to tell it from others. */
static char *name_after_folder(const char *folder)
{
    autofree char *digest = text_digest(folder);
    char *name = mem_printf("%.32s-%s", strrchr(folder, '/') + 1, digest);
    for (char *at = name; *at; at++)
        if (!strchr(HELLO_KEEP_LETTERS, *at))
            *at = '_';
    return name;
}

bool profile_lacks_its_folder(const struct profile *profile)
{
    const char *digest = profile->kept ? strrchr(profile->kept, '-') : NULL;
    return digest && strlen(digest + 1) == 16 && strspn(digest + 1, "0123456789abcdef") == 16 &&
           json_true(settings_get(profile->settings, "keep")) && !profile->spec->workspace_folder;
}

static int choose_kept(const struct profile *base, const struct client_hello *hello,
                       const struct identity *peer, const char *folder, char **name,
                       struct error *err)
{
    bool keeps = json_true(settings_get(base->settings, "keep"));
    if (!hello->keep) {
        *name = keeps && folder ? name_after_folder(folder) : NULL;
        return 0;
    }
    if (!keeps && !identity_is_owner(peer))
        return error_set(err, EPERM,
                         "--keep is for the daemon's owner, unless they set \"keep\": true in the "
                         "profile \"%s\"",
                         base->name);
    *name = mem_strdup(hello->keep);
    return hello_check_keep(hello->keep, err);
}

/* The default of limits.workspace is sized for memory. */
static struct settings *settings_for_storage(const struct profile *base, bool is_kept)
{
    struct settings *settings = settings_copy(base->settings, false);
    autojson struct json *size = json_new_int(DISK_WORKSPACE_SIZE);
    if ((is_kept || base->spec->disk) && !settings_origin(settings, "limits.workspace"))
        settings_set(settings, "limits.workspace", size, "the default on disk", NULL);
    return settings;
}

/* "session_mounts" says which of the spec's mounts came from the hello. */
static void add_mounts(struct json *extra, const struct profile *base, const struct json *mounts)
{
    struct json *all = json_set(extra, "mounts", json_copy(base->spec->mounts));
    JSON_FOREACH (entry, mounts)
        json_append(all, json_copy(entry));
    json_set(extra, "session_mounts", json_copy(mounts));
}

struct profile *profile_for_session(const struct profile *base, const struct client_hello *hello,
                                    const struct identity *peer,
                                    const struct session_folders *folders, struct strv *warnings,
                                    struct error *err)
{
    const char *folder = folders->workspace;
    autofree char *kept = NULL;
    if (choose_kept(base, hello, peer, folder, &kept, err) < 0)
        return NULL;
    struct settings *allowed = settings_for_storage(base, kept != NULL);
    struct overrides overrides = {allowed, peer, settings_copy(allowed, false), warnings};
    int result = apply_overrides(&overrides, hello, err);
    settings_free(allowed);
    if (result < 0) {
        settings_free(overrides.settings);
        return NULL;
    }
    struct json *extra = json_new_object();
    if (json_true(settings_get(base->settings, "toolchains")) && identity_is_owner(peer))
        json_set(extra, TOOLCHAINS_USER, toolchains_user_variables(hello->env));
    if (json_length(folders->mounts))
        add_mounts(extra, base, folders->mounts);
    if (folder) {
        json_set_string(extra, "workspace_folder", folder);
        json_set_string(extra, "workspace_inode", folders->inode);
        json_set_bool(extra, "workspace_read_only", hello->read_only);
    }
    struct profile *profile =
        assemble(base->name, overrides.settings, json_copy(base->users), extra, err);
    if (profile)
        profile->kept = TAKE(kept);
    return profile;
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
    free(profile->kept);
    free(profile->name);
    free(profile);
}

bool profile_equal(const struct profile *a, const struct profile *b)
{
    autojson struct json *of_a = settings_select(a->settings, 0);
    autojson struct json *of_b = settings_select(b->settings, 0);
    return json_equal(of_a, of_b) && spec_equal(a->spec, b->spec);
}

bool profile_has_background(const struct profile *profile)
{
    return settings_number(profile->settings, "limits.background") > 0;
}

bool profile_admits(const struct profile *profile, const struct identity *peer)
{
    return identity_is_owner(peer) || identity_is_listed(peer, profile->users);
}

static bool has_history(const struct profile *profile)
{
    return (spec_writes_to_host(profile->spec) ||
            (profile->kept && !profile->spec->workspace_folder)) &&
           json_true(settings_get(profile->settings, "history"));
}

static bool lists(const struct profile *profile, const char *tool)
{
    JSON_FOREACH (pattern, settings_get(profile->settings, "tools"))
        if (fnmatch(json_string(pattern), tool, 0) == 0)
            return true;
    return false;
}

bool profile_offers(const struct profile *profile, const char *tool)
{
    return lists(profile, tool) && (!text_equal(tool, "undo") || has_history(profile)) &&
           (!text_equal(tool, "process") || profile_has_background(profile));
}

struct verdict profile_judge(const struct profile *profile, const struct tool *tool,
                             const char *name, const struct json *arguments, bool inner)
{
    if (!inner && !lists(profile, name))
        return (struct verdict){ACTION_DENY,
                                "the profile's \"tools\", which does not list this one"};
    struct policy_case call = {tool, name, arguments, inner, spec_writes_to_host(profile->spec)};
    call.trusts_undo =
        has_history(profile) && !json_true(settings_get(profile->settings, "ask_if_undoable"));
    return policy_judge(profile->policy, &call);
}

bool profile_matches_arguments(const struct profile *profile, const char *tool)
{
    JSON_FOREACH (rule, settings_get(profile->settings, "policy")) {
        const char *pattern = json_get_string(rule, "tool");
        if (json_get(rule, "match") && (!pattern || fnmatch(pattern, tool, 0) == 0))
            return true;
    }
    return false;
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
