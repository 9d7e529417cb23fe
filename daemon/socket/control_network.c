#include "daemon/socket/control_network.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "daemon/net/grants.h"
#include "daemon/run/egress_consent.h"

static bool asks(const struct profile *profile)
{
    return json_true(settings_get(profile->settings, "network.ask"));
}

static struct json *row_of(const struct grant *grant, const char *source)
{
    struct json *row = json_new_object();
    json_set_string(row, "host", grant->host);
    json_set_string(row, "profile", grant->profile);
    json_set_string(row, "workspace", grant->workspace);
    json_set_string(row, "source", source);
    return row;
}

static void add_if_matching(struct json *rows, struct json *row, const struct grant *filter)
{
    if (grants_match(row, filter))
        json_append(rows, row);
    else
        json_free(row);
}

static void add_configured(struct json *rows, const struct config *config,
                           const struct identity *identity, const struct grant *filter)
{
    for (size_t i = 0; i < config->profile_count; i++) {
        const struct profile *profile = config->profiles[i];
        if (!profile_admits(profile, identity))
            continue;
        JSON_FOREACH (host, settings_get(profile->settings, "network.allow"))
            add_if_matching(
                rows, row_of(&(struct grant){json_string(host), profile->name}, "config"), filter);
    }
}

static struct json *row_of_session(const struct session *session, const char *host)
{
    autofree char *workspace = mem_printf("session %" PRId64, session->id);
    return row_of(&(struct grant){host, session->profile->name, workspace}, "user");
}

static int add_granted(struct json *rows, const struct sessions *sessions, uid_t uid,
                       const struct grant *filter, struct error *err)
{
    autojson struct json *stored = grants_load(sessions->env->state_folder, uid, err);
    JSON_FOREACH (row, stored)
        if (grants_match(row, filter))
            json_set_string(json_append(rows, json_copy(row)), "source", "user");
    LIST_EACH (struct session, session, &sessions->all) {
        if (session->identity.uid != uid)
            continue;
        STRV_FOREACH (host, &session->hosts)
            add_if_matching(rows, row_of_session(session, host), filter);
    }
    return stored ? 0 : -EBADMSG;
}

static bool has_workspace(const struct env *env, uid_t uid, const struct grant *grant)
{
    if (!grant->workspace || *grant->workspace == '/')
        return true;
    struct kept *kept = kept_load(env, uid, grant->profile, grant->workspace);
    bool exists = kept->last_use != 0;
    kept_free(kept);
    return exists;
}

/* In the profile that is named, or else in each that has network.ask. */
static int allow(struct json *rows, struct env *env, const struct identity *identity,
                 const struct grant *wanted, struct error *err)
{
    bool any_asks = false;
    for (size_t i = 0; i < env->config->profile_count; i++) {
        const struct profile *profile = env->config->profiles[i];
        struct grant grant = {wanted->host, profile->name, wanted->workspace};
        if (!asks(profile) || !profile_admits(profile, identity) ||
            (wanted->profile && !text_equal(wanted->profile, profile->name)))
            continue;
        any_asks = true;
        if (!has_workspace(env, identity->uid, &grant))
            continue;
        int result = grants_add(env->state_folder, identity->uid, &grant, err);
        if (result < 0)
            return result;
        json_append(rows, row_of(&grant, "user"));
    }
    if (!any_asks)
        return error_set(err, EPERM,
                         "the profile \"%s\" reaches only the hosts in its network.allow; add the "
                         "host there, or set its network.ask",
                         wanted->profile ? wanted->profile : CONFIG_DEFAULT_PROFILE);
    if (!json_length(rows))
        return error_set(err, ENOENT,
                         "there is no kept workspace \"%.100s\" in a profile with network.ask; "
                         "`sandboxctl workspace list` shows them",
                         wanted->workspace);
    return 0;
}

static void forget_in_session(struct session *session, const struct grant *filter)
{
    struct strv left = {0};
    STRV_FOREACH (host, &session->hosts) {
        autojson struct json *row = row_of_session(session, host);
        if (!grants_match(row, filter))
            STRV_ADD(&left, host);
    }
    strv_free(&session->hosts);
    session->hosts = left;
}

static int forget(struct json *rows, struct sessions *sessions, const struct identity *identity,
                  const struct grant *filter, struct error *err)
{
    if (add_granted(rows, sessions, identity->uid, filter, err) < 0)
        return -EBADMSG;
    if (!json_length(rows)) {
        add_configured(rows, sessions->env->config, identity, filter);
        return error_set(err, ENOENT,
                         json_length(rows)
                             ? "%s is in the config's network.allow; remove it there"
                             : "%s is not among the allowed hosts; `sandboxctl network` lists them",
                         filter->host);
    }
    LIST_EACH (struct session, session, &sessions->all)
        if (session->identity.uid == identity->uid)
            forget_in_session(session, filter);
    return grants_forget(sessions->env->state_folder, identity->uid, filter, err);
}

static int change(struct json *rows, struct sessions *sessions, const struct identity *identity,
                  bool allowing, struct grant grant, struct error *err)
{
    bool is_private = false;
    autofree char *host = allowlist_canonical(grant.host ? grant.host : "", &is_private, err);
    if (!host)
        return -EINVAL;
    if (allowing && is_private && !identity_is_admin(identity))
        return error_set(err, EPERM,
                         "%s is not a public address, so only the daemon's owner may allow it",
                         host);
    grant.host = host;
    int result = allowing ? allow(rows, sessions->env, identity, &grant, err)
                          : forget(rows, sessions, identity, &grant, err);
    if (result < 0)
        return result;
    JSON_FOREACH (row, rows) {
        const char *workspace = json_get_string(row, "workspace");
        env_event(sessions->env, "policy", 0, 0, "uid %u %s %s for %s of the profile %s",
                  identity->uid, allowing ? "allowed" : "forgot", host,
                  workspace ? workspace : "all", json_get_string(row, "profile"));
    }
    egress_consent_review();
    return 0;
}

struct json *control_network_act(struct sessions *sessions, const struct identity *identity,
                                 const struct json *params, struct error *err)
{
    const char *action = json_get_string(params, "action");
    const struct config *config = sessions->env->config;
    struct grant grant = {json_get_string(params, "host"), json_get_string(params, "profile"),
                          json_get_string(params, "workspace")};
    autojson struct json *rows = json_new_array();
    /* Hosts can be forgotten for a profile that no longer exists. */
    if (grant.profile && !text_equal(action, "forget") &&
        !config_profile(config, grant.profile, identity, err))
        return NULL;
    if (text_equal(action, "allow") || text_equal(action, "forget"))
        return change(rows, sessions, identity, text_equal(action, "allow"), grant, err) < 0
                   ? NULL
                   : TAKE(rows);
    add_configured(rows, config, identity, &grant);
    return add_granted(rows, sessions, identity->uid, &grant, err) < 0 ? NULL : TAKE(rows);
}
