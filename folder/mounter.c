#include "folder/mounter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "pool/runtime/mount_staging.h"

/* Functions here return a negative number, with errno set, on failure. */

struct mounter {
    int scratch_namespace; /* a private copy of the host's, with a tmpfs of our own at /tmp */
    int sandbox_namespace;
    int root;         /* the sandbox's */
    int writable_own; /* VIEW_OWN, which is read-only in the sandbox */
    const struct view_plan *plan;
    unsigned stand_ins;
};

static int open_inside(const struct mounter *mounter, const char *path)
{
    return beneath_open(mounter->root, path + 1, O_PATH);
}

static int clone_tree(int folder, const char *path, unsigned flags)
{
    return open_tree(folder, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | flags);
}

static int attach(int tree, int target, bool read_only)
{
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (read_only ? MOUNT_ATTR_RDONLY : 0),
        .propagation = MS_PRIVATE,
    };
    if (tree < 0 || target < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) < 0)
        return -1;
    return move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static bool is_mount_point(int fd)
{
    struct statx info;
    return statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           info.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* The kernel refuses to rename a folder that is a mount point anywhere in the namespace. So the
 * folder is made a mount point at a path that the sandbox cannot see. Mounting it on itself would
 * break renames into it. */
static int pin(const struct mounter *mounter, const char *path)
{
    autoclose int folder = open_inside(mounter, path);
    struct stat info;
    if (folder < 0 || fstat(folder, &info) < 0)
        return -1;
    autofree char *name =
        mem_printf("pins/%ju-%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    autofree char *place = beneath_join(VIEW_OWN, name);
    if (mkdirat(mounter->writable_own, name, 0) < 0 && errno != EEXIST)
        return -1;
    autoclose int below = open_inside(mounter, place);
    if (is_mount_point(below))
        return 0;
    autoclose int copy = clone_tree(folder, "", AT_RECURSIVE);
    autoclose int above = clone_tree(below, "", 0);
    return attach(copy, below, true) < 0 ? -1 : attach(above, copy, true);
}

static int pin_between(const struct mounter *mounter, const char *top, const char *path)
{
    autofree char *parent = mem_strdup(path);
    for (char *slash; (slash = strrchr(parent, '/')) > parent + strlen(top);) {
        *slash = '\0';
        if (pin(mounter, parent) < 0)
            return -1;
    }
    return 0;
}

static int pin_parents(const struct mounter *mounter, const char *path)
{
    const struct view_plan *plan = mounter->plan;
    bool in_workspace = paths_within(path, plan->workspace);
    return pin_between(mounter, in_workspace ? plan->workspace : plan->repository_inside, path);
}

/* A file that reads as `text`; with no text, a file or folder that nobody may open. */
static int make_stand_in(struct mounter *mounter, bool is_folder, const char *text)
{
    autofree char *path = mem_printf("/tmp/%u", mounter->stand_ins++);
    if (setns(mounter->scratch_namespace, CLONE_NEWNS) < 0 ||
        (is_folder ? mkdir(path, 0) : mknod(path, S_IFREG | (text ? 0444 : 0), 0)) < 0 ||
        (text && file_put(path, text) < 0))
        return -1;
    autoclose int tree = clone_tree(AT_FDCWD, path, 0);
    return setns(mounter->sandbox_namespace, CLONE_NEWNS) < 0 ? -1 : mem_take_fd(&tree);
}

static int make_read_only(const struct mounter *mounter, const char *path)
{
    autoclose int target = open_inside(mounter, path);
    struct statfs usage;
    if (target < 0 || fstatfs(target, &usage) < 0)
        return -1;
    if (usage.f_flags & ST_RDONLY)
        return 0;
    autoclose int tree = pin_parents(mounter, path) < 0 ? -1 : clone_tree(target, "", AT_RECURSIVE);
    return attach(tree, target, true);
}

static int cover(struct mounter *mounter, const char *path, const char *text)
{
    autoclose int target = open_inside(mounter, path);
    struct statfs usage;
    struct stat info;
    if (target < 0 || fstatfs(target, &usage) < 0 || fstat(target, &info) < 0)
        return -1;
    bool is_stand_in = usage.f_type == TMPFS_MAGIC && usage.f_flags & ST_RDONLY &&
                       (info.st_mode & ALLPERMS) == (text ? 0444 : 0);
    if (is_stand_in && is_mount_point(target))
        return 0;
    autoclose int tree =
        pin_parents(mounter, path) < 0 ? -1 : make_stand_in(mounter, S_ISDIR(info.st_mode), text);
    return attach(tree, target, true);
}

static int enter_scratch_namespace(struct mounter *mounter, const struct view *view)
{
    mounter->sandbox_namespace = openat(view->process, "ns/mnt", O_RDONLY | O_CLOEXEC);
    if (mounter->sandbox_namespace < 0)
        return -1;
    /* An ordinary user has every capability in the user namespace that they made for it. */
    if (geteuid() != 0 &&
        setns(ioctl(mounter->sandbox_namespace, NS_GET_USERNS), CLONE_NEWUSER) < 0)
        return -1;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -1;
    return mounter->scratch_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
}

static int clone_repository(const struct view *view, const char *path)
{
    autoclose int host = open("/", O_PATH | O_CLOEXEC);
    autoclose int folder = beneath_open(host, path + 1, O_PATH | O_DIRECTORY);
    autoclose int tree = folder < 0 ? -1 : clone_tree(folder, "", 0);
    return tree < 0 || (view->maps_owner && mount_staging_map_owner(tree) < 0) ? -1
                                                                               : mem_take_fd(&tree);
}

/* As the owner of its parent, since root may have no id on the sandbox's file systems. */
static int make_folder(int parent, const char *name, mode_t mode)
{
    struct stat info;
    if (fstat(parent, &info) < 0)
        return -1;
    int gid = setfsgid(info.st_gid);
    int uid = setfsuid(info.st_uid);
    int result = mkdirat(parent, name, mode) < 0 && errno != EEXIST ? -1 : 0;
    setfsuid((uid_t)uid);
    setfsgid((gid_t)gid);
    return result;
}

static int make_own_place(const struct mounter *mounter)
{
    autoclose int parent = open_inside(mounter, GUEST_PRIVATE);
    return make_folder(parent, beneath_name(VIEW_OWN), 0555);
}

static int clone_writable(int folder)
{
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    autoclose int tree = clone_tree(folder, "", AT_RECURSIVE);
    return mount_setattr(tree, "", AT_EMPTY_PATH, &writable, sizeof writable) < 0
               ? -1
               : mem_take_fd(&tree);
}

/* Opens a folder, after making what is missing of its path. Of the read-only mounts, only the
 * sandbox's own root is written to. */
static int open_mount_point(const struct mounter *mounter, const char *path)
{
    autostrv struct strv names = {0};
    strv_split(&names, path + 1, "/");
    struct stat root;
    autoclose int folder = fstat(mounter->root, &root) < 0 ? -1 : dup(mounter->root);
    STRV_FOREACH (name, &names) {
        autoclose int parent = mem_take_fd(&folder);
        struct stat info;
        if (fstat(parent, &info) < 0)
            return -1;
        if ((folder = beneath_open(parent, name, O_PATH | O_DIRECTORY)) >= 0)
            continue;
        autoclose int writable = info.st_dev == root.st_dev ? clone_writable(parent) : dup(parent);
        if (make_folder(writable, name, 0755) < 0)
            return -1;
        folder = beneath_open(parent, name, O_PATH | O_DIRECTORY);
    }
    return mem_take_fd(&folder);
}

/* Only in /tmp could code rename what is above a mount, and so lead later mounts astray. */
static int hold_in_place(const struct mounter *mounter, const char *path)
{
    return paths_within(path, "/tmp") ? pin_between(mounter, "/tmp", path) : 0;
}

static int show_repository(const struct mounter *mounter, int tree)
{
    const struct view_plan *plan = mounter->plan;
    autoclose int place = open_mount_point(mounter, plan->repository_inside);
    if (!is_mount_point(place) && attach(tree, place, !plan->writable) < 0)
        return -1;
    return hold_in_place(mounter, plan->repository_inside);
}

static int enter_sandbox(struct mounter *mounter)
{
    umask(0);
    if (mount("sandboxd", "/tmp", "tmpfs", 0, NULL) < 0 || mkdir("/tmp/own", 0555) < 0 ||
        mkdir("/tmp/own/git", 0555) < 0 || mkdir("/tmp/own/pins", 0) < 0)
        return -1;
    autoclose int fresh = clone_tree(AT_FDCWD, "/tmp/own", 0);
    if (setns(mounter->sandbox_namespace, CLONE_NEWNS) < 0 ||
        (mounter->root = open("/", O_PATH | O_CLOEXEC)) < 0 || make_own_place(mounter) < 0)
        return -1;
    autoclose int place = open_inside(mounter, VIEW_OWN);
    if (!is_mount_point(place) && attach(fresh, place, true) < 0)
        return -1;
    autoclose int own = open_inside(mounter, VIEW_OWN);
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    mounter->writable_own = clone_tree(own, "", 0);
    return mount_setattr(mounter->writable_own, "", AT_EMPTY_PATH, &writable, sizeof writable);
}

/* A path that has just gone, or is inside a hidden folder, needs no mount. */
static bool failed(int result)
{
    return result < 0 && errno != ENOENT;
}

int mounter_run(const struct view *view, const struct view_plan *plan, struct error *err)
{
    struct mounter mounter = {.plan = plan};
    if (enter_scratch_namespace(&mounter, view) < 0)
        return error_errno(err, "cannot enter the sandbox's namespaces");
    int repository = plan->repository ? clone_repository(view, plan->repository) : -1;
    if (plan->repository && repository < 0)
        return error_errno(err, "cannot mount the worktree's repository %s", plan->repository);
    if (enter_sandbox(&mounter) < 0)
        return error_errno(err, "cannot mount " VIEW_OWN);
    if (hold_in_place(&mounter, plan->workspace) < 0)
        return error_errno(err, "cannot hold %s in place", plan->workspace);
    if (plan->repository && show_repository(&mounter, repository) < 0)
        return error_errno(err, "cannot mount the worktree's repository %s", plan->repository);

    STRV_FOREACH (path, &plan->read_only)
        if (failed(make_read_only(&mounter, path)))
            return error_errno(err, "cannot make %s read-only", path);
    for (size_t i = 0; i < plan->replaced.count; i += 2)
        if (failed(cover(&mounter, plan->replaced.items[i], plan->replaced.items[i + 1])))
            return error_errno(err, "cannot mount over %s", plan->replaced.items[i]);
    STRV_FOREACH (path, &plan->hidden)
        if (failed(cover(&mounter, path, NULL)))
            return error_errno(err, "cannot hide %s", path);
    return 0;
}
