/* Podman: local, rootless or not, or as the client of a remote service or a podman machine. */
#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "pool/runtime/containers_conf.h"
#include "pool/runtime/engine.h"

/* Bytes that come one to a read and spell the detach keys end the stream. Podman 4's remote client
 * cannot be given none. */
#define UNLIKELY_KEYS "ctrl-^,ctrl-b,ctrl-_,ctrl-f,ctrl-],ctrl-a,ctrl-w,ctrl-e"

static int explain_silence(const struct command_result *info, struct engine_facts *facts,
                           struct error *err)
{
    facts->remote = !info->missing &&
                    (paths_variable("CONTAINER_CONNECTION") || paths_variable("CONTAINER_HOST") ||
                     strstr(info->error_text, "connect to Podman"));
    if (info->missing)
        return error_set(err, ENOENT,
                         "podman was not found; install the podman package, or set the profile's "
                         "\"runtime\" to another");
    return error_set(err, EIO, "podman is not answering: %s (%s; `podman info` must work)",
                     info->error_text,
                     facts->remote ? "start the service or machine that it connects to"
                                   : "check its set-up for the daemon's user");
}

static int read_info(const struct command_result *info, struct engine_facts *facts,
                     struct error *err)
{
    autojson struct json *report = NULL;
    if (!info->succeeded || json_parse(info->output, strlen(info->output), &report, NULL) < 0)
        return explain_silence(info, facts, err);
    const struct json *host = json_get(report, "host");
    facts->remote = json_true(json_get(host, "serviceIsRemote"));
    facts->rootless = facts->remapped = json_true(json_get(json_get(host, "security"), "rootless"));
    const char *version = json_get_string(json_get(report, "version"), "Version");
    facts->has_override = version && strverscmp(version, "4.8") >= 0;
    return 0;
}

/* These replace mounts.conf and the folders of OCI hooks with ones that are empty. */
static void add_local_options(struct strv *argv)
{
    autofree char *without_hooks = containers_conf_folder();
    STRV_ADD(argv, "--default-mounts-file=/dev/null", "--hooks-dir", without_hooks);
}

static int add_run(struct strv *argv, const struct spec *spec, const struct engine_facts *facts,
                   const struct image *image, const struct mounts *mounts, struct error *err)
{
    if (spec->oci_runtime && facts->remote)
        return error_set(err, ENOTSUP,
                         "a remote podman cannot be told to use %s; make that the service's own "
                         "runtime in its containers.conf, and leave \"oci_runtime\" out",
                         spec->oci_runtime);
    if (spec->oci_runtime)
        strv_printf(argv, "--runtime=%s", spec->oci_runtime);
    if (!facts->remote)
        add_local_options(argv);
    STRV_ADD(argv, "run", "--http-proxy=false", "--image-volume=ignore", "--read-only-tmpfs=false",
             "--sdnotify=ignore", "--systemd=false", "--pid=private", "--uts=private",
             "--privileged=false");
    if (facts->remote)
        STRV_ADD(argv, "--detach-keys=" UNLIKELY_KEYS);
    else
        STRV_ADD(argv, "--detach-keys=", "--env-host=false");
    if (facts->rootless && spec_mounts_workspace(spec))
        strv_printf(argv, "--userns=keep-id:uid=%u,gid=%u", spec->uid, spec->gid);
    else
        STRV_ADD(argv, "--userns=host");
    return 0;
}

/* A remote service reads its own containers.conf. The guest finds out what that adds. */
static int add_environment(struct strv *env, const struct engine_facts *facts, struct error *err)
{
    if (!facts->remote)
        return containers_conf_apply(env, facts->has_override, err);
    command_environment(env, NULL);
    return 0;
}

static void add_tmpfs_owner(struct buf *options, const struct spec *spec)
{
    buf_add_text(options, ",U,notmpcopyup");
}

static const struct engine_ops podman = {
    .program = "podman",
    .info_arguments = COMMAND_WORDS("info", "--format=json"),
    .read_info = read_info,
    .has_machine = true,
    .keeps_id = true,
    .add_run = add_run,
    .add_environment = add_environment,
    .add_tmpfs_owner = add_tmpfs_owner,
};

static void *podman_open(const struct pool_env *pool_env)
{
    return engine_open(pool_env, &podman);
}

const struct runtime podman_runtime = {.name = "podman", .open = podman_open, ENGINE_RUNTIME};
