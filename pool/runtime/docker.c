/* Docker, wherever DOCKER_HOST or the current context leads. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "pool/guest.h"
#include "pool/runtime/engine.h"
#include "pool/runtime/snap.h"

/* The client sets these from its own config, passwords included, unless they are given. */
static const char *const proxy_variables[] = {
    "ALL_PROXY", "FTP_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
    "all_proxy", "ftp_proxy", "http_proxy", "https_proxy", "no_proxy",
};

static int explain_silence(const struct command_result *info, const struct json *report,
                           struct error *err)
{
    if (info->missing)
        return error_set(err, ENOENT,
                         "docker was not found; install Docker, or set the profile's \"runtime\" "
                         "to another");
    if (json_get(report, "host"))
        return error_set(err, EINVAL,
                         "this docker is Podman under another name; set the profile's "
                         "\"runtime\" to podman");
    const char *cause = json_string(json_first(json_get(report, "ServerErrors")));
    cause = cause ? cause : info->error_text;
    if (strstr(cause, "snap-confine") || strstr(cause, "snap cgroup"))
        return error_set(err, EIO, "docker cannot be run: %.1000s (" SNAP_ADVICE ")", cause);
    return error_set(err, EIO,
                     "docker is not answering: %.1000s (start Docker, and let the daemon's user "
                     "reach its socket; `docker info` must work)",
                     cause);
}

static int read_info(const struct command_result *info, struct engine_facts *facts,
                     struct error *err)
{
    /* Some versions print a report and succeed even with no server to ask. */
    autojson struct json *report = NULL;
    json_parse(info->output, strlen(info->output), &report, NULL);
    if (!info->succeeded || !json_length(json_get(report, "ServerVersion")))
        return explain_silence(info, report, err);

    char host[256] = {0};
    gethostname(host, sizeof host - 1);
    autofree char *security = json_text(json_get(report, "SecurityOptions"));
    const char *endpoint = paths_variable("DOCKER_HOST");
    facts->remote = !text_equal(host, json_get_string(report, "Name")) ||
                    (endpoint && !text_after(endpoint, "unix://"));
    facts->rootless = strstr(security, "name=rootless");
    facts->remapped = facts->rootless || strstr(security, "name=userns");
    facts->is_snap = snap_is_engine(report);
    return 0;
}

/* Docker would give each of an image's volumes a writable folder of no set size on its disk. */
static int cover_volume(struct strv *argv, const char *path, const struct mounts *mounts,
                        struct error *err)
{
    autofree char *clean = paths_clean(path);
    if (!clean || strchr(clean, ':'))
        return error_set(err, EINVAL,
                         "the image declares the volume %.200s, which cannot be closed; build it "
                         "without that VOLUME",
                         path);
    for (const struct guest_folder *folder = guest_folders; folder->name; folder++)
        if (text_equal(clean, folder->path))
            return 0;
    if (!mounts_find(mounts, clean))
        strv_printf(argv, "--tmpfs=%s:ro,size=4096", clean);
    return 0;
}

static int add_run(struct strv *argv, const struct spec *spec, const struct engine_facts *facts,
                   const struct image *image, const struct mounts *mounts, struct error *err)
{
    STRV_ADD(argv, "run");
    if (spec->oci_runtime)
        strv_printf(argv, "--runtime=%s", spec->oci_runtime);
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        strv_printf(argv, "--env=%s=", proxy_variables[i]);
    int result = 0;
    for (size_t i = 0; i < image->volumes.count && result == 0; i++)
        result = cover_volume(argv, image->volumes.items[i], mounts, err);
    return result;
}

static int add_environment(struct strv *env, const struct engine_facts *facts, struct error *err)
{
    command_environment(env, NULL);
    return 0;
}

static void add_tmpfs_owner(struct buf *options, const struct spec *spec)
{
    buf_printf(options, ",uid=%u,gid=%u", spec->uid, spec->gid);
}

static const struct engine_ops docker = {
    .program = "docker",
    .info_arguments = COMMAND_WORDS("info", "--format={{json .}}"),
    .read_info = read_info,
    .add_run = add_run,
    .add_environment = add_environment,
    .add_tmpfs_owner = add_tmpfs_owner,
};

static void *docker_open(const struct pool_env *pool_env)
{
    return engine_open(pool_env, &docker);
}

const struct runtime docker_runtime = {.name = "docker", .open = docker_open, ENGINE_RUNTIME};
