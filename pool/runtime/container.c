#include "pool/runtime/container.h"

#include <errno.h>
#include <inttypes.h>
#include <mntent.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/units.h"
#include "pool/cgroup.h"
#include "pool/guest.h"
#include "pool/mounts.h"
#include "pool/runtime/snap.h"

#define GVISOR_MOUNT_THREADS 8

const char *container_image_name(const struct spec *spec)
{
    return spec->image ? spec->image : IMAGE_DEFAULT;
}

const char *container_python(const struct spec *spec)
{
    return spec->python ? spec->python : "python3";
}

/* Several of these are the engines' defaults, which their config files can change. */
static void add_isolation(struct strv *argv, const struct spec *spec)
{
    STRV_ADD(argv, "--network=none", "--ipc=none", "--cgroupns=private", "--hostname=sandbox",
             "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--init=false",
             "--no-healthcheck", "--workdir=/");
    strv_printf(argv, "--user=%u:%u", spec->uid, spec->gid);
}

/* gVisor serves each mount with threads that count. Inside it, an rlimit holds the code. */
static uint64_t count_spare_pids(const struct spec *spec)
{
    bool is_gvisor = spec->oci_runtime && strstr(spec->oci_runtime, "runsc");
    return is_gvisor ? GVISOR_MOUNT_THREADS * json_length(json_get(spec->settings, "folder_mounts"))
                     : 0;
}

/* Docker would not change the period of a container that was given --cpus. */
void container_add_cpu_quota(struct strv *argv, const struct spec *spec, unsigned period_us)
{
    strv_printf(argv, "--cpu-period=%u", period_us);
    strv_printf(argv, "--cpu-quota=%.0f", spec->cpus * period_us);
}

static void add_limits(struct strv *argv, const struct spec *spec)
{
    strv_printf(argv, "--memory=%" PRIu64, spec->memory);
    strv_printf(argv, "--memory-swap=%" PRIu64, spec->memory); /* memory and swap together */
    strv_printf(argv, "--pids-limit=%" PRIu64, spec->pids + count_spare_pids(spec));
    if (spec->cpus > 0)
        container_add_cpu_quota(argv, spec, CPU_PERIOD_US);
}

static void add_scratch(struct strv *argv, const struct engine_ops *ops, const struct spec *spec)
{
    for (const struct guest_folder *folder = guest_folders; folder->name; folder++) {
        if (!guest_folder_is_tmpfs(folder, spec) || mounts_is_stored(spec, folder->path))
            continue;
        autobuf struct buf options = {0};
        buf_printf(&options, "rw,exec,nosuid,nodev,mode=%o,size=%" PRIu64, folder->mode,
                   guest_folder_size(folder, spec));
        ops->add_tmpfs_owner(&options, spec);
        strv_printf(argv, "--tmpfs=%s:%s", folder->path, buf_text(&options));
    }
}

/* An engine makes only the top of a mount read-only. */
static int check_nothing_beneath(const char *source, struct error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return error_errno(err, "cannot mount %s: cannot read the mount table", source);
    int result = 0;
    for (const struct mntent *row; result == 0 && (row = getmntent(table));)
        if (paths_within(row->mnt_dir, source) && !text_equal(row->mnt_dir, source))
            result = error_set(err, EPERM,
                               "cannot mount %s: %s is mounted inside it, and an engine would "
                               "leave that writable; name a folder that holds no mount",
                               source, row->mnt_dir);
    endmntent(table);
    return result;
}

static int check_owner(const struct mount_entry *folder, const struct spec *spec,
                       const struct engine_ops *ops, const struct engine_facts *facts,
                       struct error *err)
{
    bool as_us = facts->rootless && ops->keeps_id;
    if (as_us ? folder->uid == geteuid() : !facts->remapped && folder->uid == spec->uid)
        return 0;
    if (!folder->is_workspace)
        return error_set(err, EPERM,
                         "cannot keep files on disk under this %s: they would belong to a user "
                         "whose files sandboxd cannot measure or delete; %s",
                         ops->program,
                         facts->remapped ? "use the podman or bwrap runtime"
                                         : "leave the profile's \"user\" out");
    autofree char *other_way =
        facts->remapped || folder->uid == 0
            ? mem_strdup("use the bwrap runtime")
            : mem_printf("set the profile's \"user\" to \"%u:%u\"", folder->uid, folder->gid);
    return error_set(err, EPERM,
                     "cannot use %s as the workspace: under %s, new files would not belong to the "
                     "folder's owner; add :ro to mount it read-only, or %s",
                     folder->source, ops->program, other_way);
}

static int add_bind(struct strv *argv, const char *source, const char *target, bool writable,
                    const struct engine_ops *ops, const struct engine_facts *facts,
                    struct error *err)
{
    if (facts->is_snap && !snap_sees(source))
        return error_set(err, ENOTSUP, "cannot mount %s: " SNAP_ADVICE, source);
    /* The option is a line of CSV, in which these could add fields. */
    if (strpbrk(source, ",\"\r\n") || strpbrk(target, ",\"\r\n"))
        return error_set(err, EINVAL,
                         "cannot mount %s: %s takes no comma, quote or line break in a path; "
                         "rename it",
                         source, ops->program);
    strv_printf(argv, "--mount=type=bind,source=%s,target=%s%s", source, target,
                writable ? "" : ",readonly");
    return 0;
}

static int add_mount(struct strv *argv, const struct mount_entry *entry, const struct spec *spec,
                     const struct engine_ops *ops, const struct engine_facts *facts,
                     struct error *err)
{
    if (facts->remote)
        return error_set(err, ENOTSUP,
                         "cannot mount %s: this %s is remote, and would look for that path on its "
                         "own host; put the files in the image, or use a local engine",
                         entry->source, ops->program);
    int result = entry->writable ? check_owner(entry, spec, ops, facts, err)
                                 : check_nothing_beneath(entry->source, err);
    return result < 0
               ? result
               : add_bind(argv, entry->source, entry->target, entry->writable, ops, facts, err);
}

/* What protects paths in the workspace: see folder/launch_mounts.h. */
static int add_folder_mounts(struct strv *argv, const struct spec *spec,
                             const struct engine_ops *ops, const struct engine_facts *facts,
                             struct error *err)
{
    JSON_FOREACH (mount, json_get(spec->settings, "folder_mounts"))
        if (add_bind(argv, json_get_string(mount, "source"), json_key(mount),
                     json_true(json_get(mount, "writable")), ops, facts, err) < 0)
            return -EINVAL;
    return 0;
}

/* The guest refuses to serve if it finds a mount that is not at or beneath one of these. */
static void name_mounts(struct strv *argv, const struct spec *spec, const struct mounts *mounts,
                        const struct strv *volumes)
{
    autostrv struct strv targets = {0};
    for (size_t i = 0; i < mounts->count; i++)
        STRV_ADD(&targets, mounts->entries[i].target);
    JSON_FOREACH (mount, json_get(spec->settings, "folder_mounts"))
        if (!mounts_cover(mounts, json_key(mount)))
            STRV_ADD(&targets, json_key(mount));
    strv_extend(&targets, volumes);
    autofree char *lines = strv_join(&targets, "\n");
    strv_printf(argv, "--env=SANDBOXD_MOUNTS=%s", lines);
}

int container_add_options(struct launch *launch, const struct engine_ops *ops,
                          const struct engine_facts *facts, const struct image *image,
                          struct error *err)
{
    const struct spec *spec = launch->spec;
    struct strv *argv = &launch->spawn.argv;
    autofree char *client = paths_find_program(ops->program, NULL);
    if (!client)
        return error_set(err, ENOENT, "%s is no longer on PATH", ops->program);
    STRV_ADD(argv, client);
    const struct mounts *mounts = &launch->paths->mounts;
    int result = ops->add_run(argv, spec, facts, image, mounts, err);
    if (result < 0)
        return result;

    /* Its stdout is the guest's stream, which must not be copied to a log. */
    STRV_ADD(argv, "--interactive", "--rm", "--log-driver=none", "--pull=never",
             "--sig-proxy=false", "--stop-signal=KILL", "--name", launch->name);
    add_isolation(argv, spec);
    autostrv struct strv hosts = {0};
    spec_add_hosts(spec, false, &hosts);
    STRV_FOREACH (host, &hosts)
        strv_printf(argv, "--add-host=%s", host);
    add_limits(argv, spec);
    add_scratch(argv, ops, spec);
    name_mounts(argv, spec, mounts, &image->volumes);
    for (size_t i = 0; i < mounts->count && result == 0; i++)
        result = add_mount(argv, &mounts->entries[i], spec, ops, facts, err);
    return result < 0 ? result : add_folder_mounts(argv, spec, ops, facts, err);
}

void container_add_guest(struct launch *launch, const struct image *image)
{
    struct strv *argv = &launch->spawn.argv;
    autostrv struct strv env = {0};
    guest_environment(&env);
    STRV_FOREACH (variable, &env)
        strv_printf(argv, "--env=%s", variable);
    strv_printf(argv, "--entrypoint=%s", container_python(launch->spec));
    STRV_ADD(argv, "--", image->id);
    guest_arguments(argv);
}

static bool lacks_python(const struct spec *spec, const char *gist)
{
    return strstr(gist, container_python(spec)) &&
           (strstr(gist, "executable file") || strstr(gist, "finding executable") ||
            strcasestr(gist, "no such file or directory")) &&
           !strstr(gist, "cannot preload");
}

char *container_explain(void *state, const struct spec *spec, const char *output, int status)
{
    autofree char *gist = command_error_summary(output);
    if (lacks_python(spec, gist))
        return mem_printf("the image %s has no %s; name an image with Python 3.9 or newer, or set "
                          "the profile's \"python\" to the interpreter's path in this one",
                          container_image_name(spec), container_python(spec));
    if (spec->oci_runtime && strstr(gist, spec->oci_runtime))
        return mem_printf("%s (check that the profile's \"oci_runtime\", %s, is installed and "
                          "known to %s)",
                          gist, spec->oci_runtime, spec->runtime->name);
    if (!*gist && status == 128 + SIGKILL)
        return mem_printf("it was killed while starting; if for lack of memory, raise "
                          "limits.memory from %s",
                          units_size(spec->memory).text);
    return *gist ? TAKE(gist) : runtime_explain_silence(spec->runtime, status);
}
