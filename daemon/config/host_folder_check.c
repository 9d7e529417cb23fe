#include "daemon/config/host_folder_check.h"

#include <sys/stat.h>

#include "base/paths.h"
#include "daemon/config/host_folder.h"
#include "daemon/config/host_mounts.h"
#include "daemon/upstream/server_list.h"

struct check {
    struct client_hello *hello;
    struct identity identity; /* without its groups */
    struct strv secrets;
    struct folder_verdict verdict;
    folder_checked *done;
};

static void judge(void *job)
{
    struct check *check = job;
    struct client_env client_env = client_env_of(identity_is_owner(&check->identity),
                                                 check->hello->env, check->hello->cwd, NULL);
    autostrv struct strv sources = {0};
    server_list_add_sources(&client_env, &sources);
    STRV_FOREACH (source, &sources)
        paths_add_resolved(&check->secrets, source);
    struct folder_verdict *verdict = &check->verdict;
    const struct json *roots = json_get(verdict->rules, "roots");
    if (check->hello->folder &&
        !(verdict->folder = host_folder_allow(check->hello, roots, &check->identity,
                                              &check->secrets, &verdict->why_not)))
        return;
    struct stat info;
    if (verdict->folder && stat(verdict->folder, &info) == 0)
        verdict->inode = mem_printf("%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    verdict->mounts = host_mounts_allow(check->hello, roots, json_get(verdict->rules, "hide"),
                                        &check->identity, &check->secrets, &verdict->why_not);
    verdict->allowed = verdict->mounts != NULL;
}

static void release(void *job)
{
    struct check *check = job;
    client_hello_free(check->hello);
    strv_free(&check->secrets);
    json_free(check->verdict.rules);
    json_free(check->verdict.mounts);
    free(check->verdict.folder);
    free(check->verdict.inode);
    free(check);
}

static void on_judged(void *context, void *job)
{
    struct check *check = job;
    check->done(context, &check->verdict);
}

struct json *host_folder_check_rules(const struct profile *profile,
                                     const struct client_hello *hello)
{
    struct json *rules = json_new_object();
    json_set(rules, "roots", json_copy(settings_get(profile->settings, "workspace_roots")));
    if (hello->mounts)
        json_set(rules, "hide", json_copy(settings_get(profile->settings, "hide")));
    return rules;
}

struct offload *host_folder_check_start(const struct config *config,
                                        const struct pool_env *pool_env,
                                        const struct identity *identity,
                                        const struct client_hello *hello, folder_checked *done,
                                        void *context, struct error *err)
{
    static const struct offload_type type = {.work = judge, .free = release};
    const struct profile *profile = config_profile(config, hello->profile, identity, err);
    if (!profile)
        return NULL;
    struct check *check = mem_alloc(sizeof *check);
    check->hello = client_hello_copy(hello);
    check->identity = (struct identity){.uid = identity->uid, .pid = identity->pid};
    strv_extend(&check->secrets, &pool_env->private_paths);
    check->verdict.rules = host_folder_check_rules(profile, hello);
    check->done = done;
    return offload_start(pool_env->loop, &type, check, on_judged, context, err);
}
