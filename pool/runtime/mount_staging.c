#include "pool/runtime/mount_staging.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void plan_id_map(struct mount_staging *staging, const struct stat *folder)
{
    snprintf(staging->uid_map, sizeof staging->uid_map, "%u %u 1", folder->st_uid, SPEC_NOBODY);
    snprintf(staging->gid_map, sizeof staging->gid_map, "%u %u 1", folder->st_gid, SPEC_NOBODY);
}

int mount_staging_plan(struct mount_staging *staging, const struct mounts *mounts,
                       struct error *err)
{
    staging->mounts = mounts;
    for (size_t i = 0; i < mounts->count; i++) {
        snprintf(staging->paths[i], sizeof staging->paths[i], "/tmp/%u", (unsigned)i);
        struct stat info;
        if (!mounts->entries[i].is_workspace)
            continue;
        if (stat(mounts->entries[i].source, &info) < 0)
            return error_errno(err, "cannot mount %s", mounts->entries[i].source);
        plan_id_map(staging, &info);
    }
    return 0;
}

/* The rest runs between fork and exec. On failure the child exits, so nothing needs undoing. */

static int put_at(int folder, const char *name, const char *text)
{
    autoclose int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : 0;
}

static int open_process(pid_t pid)
{
    char digits[16] = {0};
    char *at = digits + sizeof digits - 1;
    for (; pid; pid /= 10)
        *--at = (char)('0' + pid % 10);
    autoclose int proc = open("/proc", O_PATH | O_CLOEXEC);
    return openat(proc, at, O_PATH | O_CLOEXEC);
}

/* An id map is given as a user namespace, and one of those is only made with a process in it. */
static int open_id_map(const struct mount_staging *staging)
{
    pid_t holder = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (holder == 0) {
        sleep(60);
        _exit(0);
    }
    if (holder < 0)
        return -1;
    autoclose int process = open_process(holder);
    bool mapped = put_at(process, "uid_map", staging->uid_map) == 0 &&
                  put_at(process, "gid_map", staging->gid_map) == 0;
    int map = mapped ? openat(process, "ns/user", O_RDONLY | O_CLOEXEC) : -1;
    int saved = errno;
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    errno = saved;
    return map;
}

static int map_ids(const struct mount_staging *staging, int tree)
{
    autoclose int map = open_id_map(staging);
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        .userns_fd = (unsigned)map,
    };
    return map < 0 ? -1 : mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes);
}

static int detach_copy(const struct mount_entry *entry)
{
    /* The path was resolved when it was checked, so a link in it now is an attempt to swap it. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    autoclose int source = (int)syscall(SYS_openat2, AT_FDCWD, entry->source, &how, sizeof how);
    /* What is mounted beneath a workspace would not have its ids mapped, so it is left out. */
    unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH;
    return source < 0 ? -1
                      : open_tree(source, "", entry->is_workspace ? flags : flags | AT_RECURSIVE);
}

const char *mount_staging_enter(const void *context)
{
    const struct mount_staging *staging = context;
    const struct mounts *mounts = staging->mounts;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return "make a mount namespace for";

    /* All are opened first, since some may be under the /tmp that is about to be covered. */
    int trees[MOUNTS_MAX] = {0};
    for (size_t i = 0; i < mounts->count; i++) {
        if ((trees[i] = detach_copy(&mounts->entries[i])) < 0)
            return "open a folder to mount in";
        if (mounts->entries[i].is_workspace && map_ids(staging, trees[i]) < 0)
            return "make the idmapped mount that a root daemon needs for a workspace folder (use a "
                   "folder on ext4, xfs or btrfs, or run sandboxd as the folder's owner) for";
    }
    if (mount("stage", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=64k") < 0)
        return "mount a tmpfs for";
    for (size_t i = 0; i < mounts->count; i++) {
        const char *place = staging->paths[i];
        if ((mounts->entries[i].is_folder ? mkdir(place, 0755) : mknod(place, S_IFREG, 0)) < 0 ||
            move_mount(trees[i], "", AT_FDCWD, place, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return "attach a folder for";
    }
    return NULL;
}

int mount_staging_map_owner(int tree)
{
    struct mount_staging staging;
    struct stat info;
    if (fstat(tree, &info) < 0)
        return -1;
    plan_id_map(&staging, &info);
    return map_ids(&staging, tree);
}
