#include "daemon/upstream/confinement.h"

#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "pool/spec.h"
#include "pool/toolchains_user.h"

#define KEY       "sandbox"
#define TWO_TYPOS 4 /* as text_nearest scores them */

/* Unknown keys are ignored, and ignoring this one would run the server on the host. */
static bool resembles_key(const char *typed)
{
    struct text_nearest nearest = {.typed = typed};
    text_nearest_offer(&nearest, KEY);
    return strcasestr(typed, KEY) || nearest.distance <= TWO_TYPOS;
}

int confinement_check_entry(const struct json *entry, struct error *err)
{
    const struct json *profile = json_get(entry, KEY);
    if (profile && !(json_is_text(profile) && json_length(profile)))
        return error_set(err, EINVAL,
                         "\"sandbox\" must be the name of a profile, as in \"sandbox\": "
                         "\"default\"; remove it to run the server on the host");
    JSON_FOREACH (member, entry) {
        bool is_off = json_type(member) == JSON_BOOL && !json_true(member);
        if (!profile && !is_off && resembles_key(json_key(member)))
            return error_set(err, EINVAL,
                             "\"%.60s\" is not a key; did you mean \"sandbox\": \"PROFILE\"?",
                             json_key(member));
    }
    return 0;
}

static int read_workspace(struct confinement *confinement, const char *workspace,
                          const struct client_env *client_env, struct error *err)
{
    const char *suffix = strrchr(workspace, ':');
    confinement->read_only = text_equal(suffix, ":ro");
    autofree char *typed = confinement->read_only
                               ? mem_copy(workspace, (size_t)(suffix - workspace))
                               : mem_strdup(workspace);
    autofree char *path = client_env_absolute(client_env, typed);
    char *real = realpath(path, NULL);
    confinement->folder = real ? real : mem_strdup(path);
    if (client_env_is_writable(client_env, path) &&
        !paths_within(confinement->folder, client_env->writable))
        return error_set(err, EPERM,
                         "its \"workspace\" leads out of the session's own, where sandboxed code "
                         "can make links; give the folder's real path");
    return 0;
}

/* PATH is as a server on the host would have it. */
static struct json *pick_variables(const char *command, const struct client_env *client_env)
{
    struct json *variables = toolchains_user_variables(client_env->env);
    autojson struct json *usual = client_env_environment(client_env);
    const char *path = json_get_string(usual, "PATH");
    autofree char *found = paths_find_program(command, path);
    autofree char *folder =
        found || strchr(command, '/') ? NULL : client_env_install_folder(client_env, command);
    autofree char *longer = folder ? mem_printf("%s:%s", folder, path) : NULL;
    autofree char *file = client_env_servers_file(client_env);
    json_set_string(variables, "PATH", longer ? longer : path);
    json_set_string(variables, "MCP_SERVERS_CONFIG", file);
    return variables;
}

struct confinement *confinement_new(const char *profile, const char *workspace, const char *command,
                                    const struct client_env *client_env, struct error *err)
{
    struct confinement *confinement = mem_alloc(sizeof *confinement);
    confinement->profile = mem_strdup(profile);
    confinement->variables = pick_variables(command, client_env);
    if (workspace && read_workspace(confinement, workspace, client_env, err) < 0)
        confinement_free(TAKE(confinement));
    return confinement;
}

void confinement_free(struct confinement *confinement)
{
    if (!confinement)
        return;
    free(confinement->profile);
    free(confinement->folder);
    json_free(confinement->variables);
    free(confinement);
}

const char *confinement_start_folder(const struct confinement *confinement,
                                     const struct client_env *client_env)
{
    /* npx, uvx and python -m all load code from their working folder. */
    bool agent_writes =
        confinement->folder && client_env_is_writable(client_env, confinement->folder);
    return agent_writes ? "/" : GUEST_WORKSPACE;
}

void confinement_identify(const struct confinement *confinement, struct json *identity)
{
    json_set_string(identity, KEY, confinement->profile);
    json_set_string(identity, "workspace", confinement->folder);
    json_set_bool(identity, "read_only", confinement->read_only);
}
