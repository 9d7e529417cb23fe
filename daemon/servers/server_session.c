#include "daemon/servers/server_session.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "proto/hello.h"

struct server_opening {
    struct sessions *sessions;
    struct identity identity;
    struct client_hello *hello;
    struct offload *folder_check;
    server_session_opened *opened;
    void *context;
};

int server_session_check(const struct config *config, const struct confinement *confinement,
                         const struct identity *identity, struct error *err)
{
    const struct profile *profile = config_profile(config, confinement->profile, identity, err);
    if (!profile)
        return error_wrap(err, -ENOENT, "its \"sandbox\" cannot be used");
    if (!identity_is_owner(identity) && !json_true(settings_get(profile->settings, "keep")))
        return error_set(err, EPERM,
                         "it needs a kept workspace, which other users get only if the daemon's "
                         "owner sets \"keep\": true in the profile \"%s\"",
                         profile->name);
    return 0;
}

/* The server's name for people, and a digest that tells it from others. */
static char *name_workspace(const struct definition *definition)
{
    autojson struct json *key = json_new_object();
    json_set_string(key, "name", definition->name);
    confinement_identify(definition->confinement, key);
    autofree char *text = json_text(key);
    autofree char *digest = text_digest(text);
    int plain = (int)strspn(definition->name, HELLO_KEEP_LETTERS);
    return mem_printf("%.*s-%s", plain < 32 ? plain : 32, definition->name, digest);
}

static struct client_hello *write_hello(const struct definition *definition)
{
    const struct confinement *confinement = definition->confinement;
    autofree char *keep = name_workspace(definition);
    autofree char *client = mem_printf("server %s", definition->name);
    struct json *params = json_new_object();
    json_set_string(params, "profile", confinement->profile);
    json_set_string(params, "keep", keep);
    json_set_string(params, "workspace", confinement->folder);
    json_set_bool(params, "workspace_read_only", confinement->read_only);
    json_set(params, "env", json_copy(confinement->variables));
    json_set_string(json_set(params, "client", json_new_object()), "name", client);
    return client_hello_parse(params);
}

/* Instances share a sandbox, which has the toolchains of the client that started the first. */
static const struct client_hello *choose_hello(const struct server_opening *opening)
{
    LIST_EACH (struct session, other, &opening->sessions->all)
        if (other->is_server && other->identity.uid == opening->identity.uid &&
            text_equal(other->hello->keep, opening->hello->keep))
            return other->hello;
    return opening->hello;
}

static struct session *open_checked(const struct server_opening *opening,
                                    const struct folder_verdict *verdict, struct error *err)
{
    if (opening->sessions->env->stopping)
        error_set(err, ESHUTDOWN, "sandboxd is stopping");
    else if (!verdict->allowed)
        *err = verdict->why_not;
    else if (verdict->folder && !text_equal(verdict->folder, opening->hello->folder))
        error_set(err, ESTALE, "its \"workspace\" now leads to another folder; try again");
    else
        return session_open_for_server(opening->sessions, &opening->identity, choose_hello(opening),
                                       verdict->folder ? verdict : NULL, err);
    return NULL;
}

static void on_checked(void *context, const struct folder_verdict *verdict)
{
    struct server_opening *opening = context;
    struct error err;
    struct session *session = open_checked(opening, verdict, &err);
    opening->folder_check = NULL;
    opening->opened(opening->context, session, session ? NULL : err.text);
    server_session_abandon(opening);
}

struct server_opening *server_session_open(struct sessions *sessions,
                                           const struct definition *definition,
                                           const struct transport_user *user,
                                           server_session_opened *opened, void *context,
                                           struct error *err)
{
    struct env *env = sessions->env;
    struct identity identity = {user->uid, getpid(), user->groups, user->group_count};
    if (server_session_check(env->config, definition->confinement, &identity, err) < 0)
        return NULL;
    identity.groups = (gid_t *)(void *)mem_copy(user->groups, user->group_count * sizeof(gid_t));
    struct server_opening *opening = mem_alloc(sizeof *opening);
    *opening = (struct server_opening){sessions, identity, write_hello(definition),
                                       .opened = opened, .context = context};
    opening->folder_check = host_folder_check_start(env->config, &env->pool_env, &identity,
                                                    opening->hello, on_checked, opening, err);
    if (!opening->folder_check)
        server_session_abandon(TAKE(opening));
    return opening;
}

void server_session_abandon(struct server_opening *opening)
{
    if (!opening)
        return;
    offload_abandon(opening->folder_check);
    client_hello_free(opening->hello);
    identity_free(&opening->identity);
    free(opening);
}
