/* bubblewrap: the host's own /usr and Python in new namespaces. It needs no image and no root. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "pool/guest.h"
#include "pool/host_paths.h"
#include "pool/runtime.h"
#include "pool/runtime/apparmor.h"
#include "pool/runtime/bwrap_advice.h"
#include "pool/runtime/etc.h"
#include "pool/runtime/mount_staging.h"
#include "pool/syscall_filter.h"
#include "pool/zone.h"

/* Links into /usr on most systems, and folders of their own on older ones. */
static const char *const system_folders[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64"};

/* Passes a descriptor to the launcher, and appends its number there to the command line. */
static int pass(struct spawn *spawn, int fd)
{
    if (fd < 0)
        return fd;
    strv_printf(&spawn->argv, "%d", spawn->fd_count);
    spawn->fds[spawn->fd_count++] = fd;
    return 0;
}

static void add_isolation(struct strv *argv, const struct spec *spec)
{
    /* By name, because --unshare-all goes on without the ones that it cannot have. */
    STRV_ADD(argv, "--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc",
             "--unshare-uts", "--unshare-cgroup", "--cap-drop", "ALL", "--new-session",
             "--die-with-parent", "--as-pid-1", "--hostname", "sandbox", "--uid");
    strv_printf(argv, "%u", spec->uid);
    STRV_ADD(argv, "--gid");
    strv_printf(argv, "%u", spec->gid);
}

/* A zygote goes without these, and adds them to each sandbox that it forks. */
static int add_restrictions(struct spawn *spawn, const struct spec *spec, struct error *err)
{
    STRV_ADD(&spawn->argv, "--disable-userns", "--seccomp");
    return pass(spawn, syscall_filter_open(spec_writes_to_host(spec), err));
}

static void add_system(struct strv *argv)
{
    STRV_ADD(argv, "--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev");
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        char target[PATH_MAX] = {0};
        if (readlink(system_folders[i], target, sizeof target - 1) > 0)
            STRV_ADD(argv, "--symlink", target, system_folders[i]);
        else
            STRV_ADD(argv, "--ro-bind-try", system_folders[i], system_folders[i]);
    }
    STRV_ADD(argv, "--perms", "0755", "--dir", "/etc");
    STRV_ADD(argv, "--symlink", "../usr/lib/os-release", "/etc/os-release");
}

/* For programs that are started without TZ, or that ignore it. */
static void add_local_time(struct strv *argv, const struct spec *spec, const struct mounts *mounts)
{
    autozone struct zone zone = zone_find(spec);
    if (!zone.rules.length || mounts_cover(mounts, "/etc/localtime"))
        return;
    autofree char *target = zone.name ? mem_printf(ZONE_FOLDER "/%s", zone.name)
                                      : mem_strdup(GUEST_PRIVATE "/zoneinfo/localtime");
    STRV_ADD(argv, "--symlink", target, "/etc/localtime");
}

static int add_made_up_files(struct spawn *spawn, const struct spec *spec, struct error *err)
{
    /* Files of the host's other users appear as nobody's. */
    autofree char *passwd = mem_printf(
        "root:x:0:0:root:/root:/bin/sh\n%s:x:%u:%u:sandbox:" GUEST_PRIVATE "/home:/bin/sh\n%s",
        guest_user_name(spec), spec->uid, spec->gid,
        spec->uid == SPEC_NOBODY ? "" : "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n");
    autofree char *group =
        spec->gid == SPEC_NOBODY
            ? mem_strdup("root:x:0:\nnogroup:x:65534:\n")
            : mem_printf("root:x:0:\nsandbox:x:%u:\nnogroup:x:65534:\n", spec->gid);
    autostrv struct strv names = {0};
    STRV_ADD(&names, "127.0.0.1 localhost sandbox\n::1 localhost\n");
    spec_add_hosts(spec, true, &names);
    autofree char *hosts = strv_join(&names, "");
    const char *const files[][2] = {
        {"/etc/passwd", passwd},
        {"/etc/group", group},
        {"/etc/hosts", hosts},
        {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        STRV_ADD(&spawn->argv, "--perms", "0644", "--file");
        errno = -pass(spawn, file_in_memory(files[i][1], strlen(files[i][1])));
        if (errno)
            return error_errno(err, "cannot make the sandbox's %s", files[i][0]);
        STRV_ADD(&spawn->argv, files[i][0]);
    }
    return 0;
}

static void add_folders(struct launch *launch, const struct mounts *mounts,
                        const struct mount_staging *staging)
{
    const struct spec *spec = launch->spec;
    struct strv *argv = &launch->spawn.argv;
    for (const struct guest_folder *folder = guest_folders; folder->name; folder++) {
        if (!guest_folder_is_tmpfs(folder, spec) || mounts_is_stored(spec, folder->path))
            continue;
        if (launch->is_zygote) {
            STRV_ADD(argv, "--dir", folder->path);
            continue;
        }
        STRV_ADD(argv, "--size");
        strv_printf(argv, "%" PRIu64, guest_folder_size(folder, spec));
        STRV_ADD(argv, "--tmpfs", folder->path);
    }
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount_entry *entry = &mounts->entries[i];
        STRV_ADD(argv, entry->writable ? "--bind" : "--ro-bind",
                 staging ? staging->paths[i] : entry->source, entry->target);
    }
    if (spec_has_host_path(spec))
        STRV_ADD(argv, "--symlink", spec->workspace_path, GUEST_WORKSPACE);
    /* Until now these two are writable, and of unlimited size. */
    STRV_ADD(argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/");
}

/* The environment is given to the launcher itself: --clearenv would leave ours in /proc. */
static void add_guest(struct spawn *spawn, const char *python)
{
    autofree char *bin = paths_parent(python);
    bool is_system = paths_within(bin, "/usr/bin");
    strv_printf(&spawn->env, "PATH=%s%s/usr/bin:/bin:/usr/local/bin", is_system ? "" : bin,
                is_system ? "" : ":");
    STRV_ADD(&spawn->env, "HOME=" GUEST_PRIVATE "/home"); /* or Python would look it up */
    guest_environment(&spawn->env);
    STRV_ADD(&spawn->argv, "--", python);
    guest_arguments(&spawn->argv);
}

static int build_and_start(struct launch *launch, struct etc *etc, const char *python,
                           const struct mounts *mounts, struct error *err)
{
    const struct spec *spec = launch->spec;
    struct spawn *spawn = &launch->spawn;
    /* Started by root, bubblewrap would map the sandbox's user to root outside. */
    spawn->uid = spawn->gid = SPEC_NOBODY;
    /* We set no parent-death signal: if bubblewrap is killed just after its clone, its child waits
     * for ever. Until --die-with-parent takes effect, the guest exits at the end of its input. */

    struct mount_staging staging;
    bool staged = geteuid() == 0 && mounts->count;
    int result = staged ? mount_staging_plan(&staging, mounts, err) : 0;
    if (result < 0)
        return result;

    add_isolation(&spawn->argv, spec);
    result = launch->is_zygote ? 0 : add_restrictions(spawn, spec, err);
    add_system(&spawn->argv);
    if (result < 0 || (result = etc_add_options(etc, mounts, spawn, err)) < 0)
        return result;
    add_local_time(&spawn->argv, spec, mounts);
    if ((result = add_made_up_files(spawn, spec, err)) < 0)
        return result;
    add_folders(launch, mounts, staged ? &staging : NULL);
    add_guest(spawn, python);

    spawn->prepare = staged ? mount_staging_enter : NULL;
    spawn->prepare_context = &staging;
    result = runtime_start(launch, err);
    spawn->prepare_context = NULL;
    return result;
}

static int bwrap_check(const struct spec *spec, struct error *err)
{
    if (spec->image)
        return error_set(err, EINVAL,
                         "image: the bwrap runtime cannot run %s; set \"runtime\" to podman or "
                         "docker, or \"image\" to \"\"",
                         spec->image);
    if (spec->oci_runtime)
        return error_set(err, EINVAL,
                         "oci_runtime: the bwrap runtime cannot use %s; set \"runtime\" to podman "
                         "or docker, or \"oci_runtime\" to \"\"",
                         spec->oci_runtime);
    return 0;
}

static int bwrap_launch(void *state, struct launch *launch, struct error *err)
{
    autofree char *bwrap = paths_find_program("bwrap", NULL);
    if (!bwrap)
        return error_set(err, ENOENT, "bwrap was not found; install the bubblewrap package");
    struct mounts mounts;
    if (mounts_arrange(&mounts, &launch->paths->mounts, launch->spec, err) < 0)
        return -EEXIST;

    if (launch->is_zygote && mounts.count) /* see zygote_is_possible() */
        return error_set(err, EPERM, "%s leads out of /usr", launch->paths->python);

    apparmor_add_bwrap(&launch->spawn, bwrap);
    if (launch->is_zygote && apparmor_allow_zygote(&launch->spawn, err) < 0)
        return -EPERM;
    int given = launch->spawn.fd_count;
    int result = build_and_start(launch, state, launch->paths->python, &mounts, err);
    while (launch->spawn.fd_count > given)
        close(launch->spawn.fds[--launch->spawn.fd_count]);
    return result;
}

static char *bwrap_explain(void *state, const struct spec *spec, const char *output, int status)
{
    const char *advice = bwrap_advice_for(output, bwrap_advice_in_container());
    autofree char *cause =
        *output ? mem_strdup(output) : runtime_explain_silence(spec->runtime, status);
    return advice ? mem_printf("%s (%s)", cause, advice) : TAKE(cause);
}

static void *bwrap_open(const struct pool_env *pool_env)
{
    return etc_new(pool_env);
}

static void bwrap_close(void *state)
{
    etc_free(state);
}

const struct runtime bwrap_runtime = {
    .name = "bwrap",
    .has_zygotes = true,
    .start_timeout = 120,
    .check = bwrap_check,
    .open = bwrap_open,
    .launch = bwrap_launch,
    .explain = bwrap_explain,
    .close = bwrap_close,
};
