#include "pool/host_paths.h"

#include "pool/host_python.h"
#include "pool/runtime.h"
#include "pool/toolchains.h"
#include "pool/toolchains_git.h"
#include "pool/toolchains_mounts.h"
#include "pool/toolchains_user.h"

/* With copies of the parts of the environment and the spec that it needs. */
struct resolution {
    struct pool_env pool_env;
    bool needs_python;
    char *python;
    struct json *mounts;
    struct json *session_mounts;
    char *workspace_folder;
    bool workspace_read_only;
    char *storage_folder;
    bool tmp_on_disk;
    bool has_toolchains;
    bool follows_venv;
    struct json *user; /* see toolchains_user.h; NULL unless the client is the owner */

    struct host_paths *paths; /* NULL if it failed */
    struct error err;
    host_paths_resolved *done;
};

void host_paths_free(struct host_paths *paths)
{
    if (!paths)
        return;
    mounts_free(&paths->mounts);
    free(paths->python);
    json_free(paths->toolchains);
    free(paths);
}

static void add_toolchains(const struct resolution *resolution, struct host_paths *paths)
{
    const char *project = resolution->workspace_folder;
    paths->toolchains = json_new_object();
    if (!resolution->user)
        return;
    json_set(paths->toolchains, "git", toolchains_git_identity(resolution->user, project));
    if (!resolution->needs_python) /* the host's programs would not run in an image */
        return;
    toolchains_find(resolution->user, &resolution->pool_env, &paths->mounts, paths->toolchains);
    autofree char *base =
        project && resolution->follows_venv ? toolchains_venv_base(project, &paths->mounts) : NULL;
    if (base) {
        mem_replace(&paths->python, base);
        paths->python_is_projects = !toolchains_mounts_is_system(base);
    }
}

static void resolve(void *job)
{
    struct resolution *resolution = job;
    struct spec spec = {
        .mounts = resolution->mounts,
        .session_mounts = resolution->session_mounts,
        .workspace_folder = resolution->workspace_folder,
        .workspace_read_only = resolution->workspace_read_only,
        .storage_folder = resolution->storage_folder,
        .tmp_on_disk = resolution->tmp_on_disk,
    };
    struct host_paths *paths = resolution->paths = mem_alloc(sizeof *paths);
    if (resolution->needs_python)
        paths->python = host_python_find(resolution->python, &resolution->pool_env, &paths->mounts,
                                         &resolution->err);
    if ((resolution->needs_python && !paths->python) ||
        mounts_add_spec(&paths->mounts, &resolution->pool_env, &spec, &resolution->err) < 0)
        host_paths_free(TAKE(resolution->paths));
    else if (resolution->has_toolchains)
        add_toolchains(resolution, paths);
}

static void release(void *job)
{
    struct resolution *resolution = job;
    strv_free(&resolution->pool_env.private_paths);
    free(resolution->python);
    json_free(resolution->user);
    json_free(resolution->mounts);
    json_free(resolution->session_mounts);
    free(resolution->workspace_folder);
    free(resolution->storage_folder);
    host_paths_free(resolution->paths);
    free(resolution);
}

static void deliver(void *context, void *job)
{
    struct resolution *resolution = job;
    const char *failure = resolution->paths ? NULL : resolution->err.text;
    resolution->done(context, TAKE(resolution->paths), failure);
}

struct offload *host_paths_resolve(const struct pool_env *pool_env, const struct spec *spec,
                                   host_paths_resolved *done, void *context)
{
    static const struct offload_type type = {.work = resolve, .free = release};
    struct resolution *resolution = mem_alloc(sizeof *resolution);
    *resolution = (struct resolution){
        .needs_python = !spec->runtime->has_engine,
        .python = mem_strdup(spec->python),
        .mounts = json_copy(spec->mounts),
        .session_mounts = json_copy(spec->session_mounts),
        .workspace_folder = mem_strdup(spec->workspace_folder),
        .workspace_read_only = spec->workspace_read_only,
        .storage_folder = spec->runtime->has_claims ? NULL : mem_strdup(spec->storage_folder),
        .tmp_on_disk = spec->tmp_on_disk,
        .has_toolchains = json_true(json_get(spec->settings, "toolchains")),
        .follows_venv = !spec->python && !json_length(spec->preload),
        .user = json_copy(json_get(spec->settings, TOOLCHAINS_USER)),
        .done = done,
    };
    strv_extend(&resolution->pool_env.private_paths, &pool_env->private_paths);

    if (!json_length(spec->mounts) && !spec->workspace_folder && !resolution->user &&
        !(resolution->needs_python && spec->python)) {
        resolve(resolution);
        deliver(context, resolution);
        release(resolution);
        return NULL;
    }
    struct error err;
    struct offload *offload =
        offload_start(pool_env->loop, &type, resolution, deliver, context, &err);
    if (!offload)
        done(context, NULL, err.text);
    return offload;
}
