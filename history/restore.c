#include "history/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/text.h"
#include "folder/beneath.h"
#include "history/content_hash.h"

/* The folder that holds a path, unlocked for as long as it is open. */
struct parent {
    int fd;
    int mode;
};

#define autoparent CLEANUP(close_parent)

static void close_parent(struct parent *parent)
{
    int error = errno;
    beneath_relock(parent->fd, parent->mode);
    mem_close_at(&parent->fd);
    errno = error;
}

static struct parent open_parent(int root, const char *path, bool create)
{
    autofree char *folder = beneath_parent(path);
    int fd = *folder ? beneath_open(root, folder, O_PATH | O_DIRECTORY) : dup(root);
    if (fd < 0 && (errno == EACCES || (errno == ENOENT && create))) {
        autoparent struct parent above = open_parent(root, folder, create);
        if (above.fd >= 0 && create)
            mkdirat(above.fd, beneath_name(folder), 0755);
        if (above.fd >= 0)
            fd = beneath_open(above.fd, beneath_name(folder), O_PATH | O_DIRECTORY);
    }
    return (struct parent){fd, fd < 0 ? -1 : beneath_unlock(fd)};
}

/* Returns an O_PATH descriptor, or -1 with errno set. */
static int open_entry(int root, const char *path)
{
    int fd = beneath_open(root, path, O_PATH);
    if (fd >= 0 || errno != EACCES)
        return fd;
    autoparent struct parent parent = open_parent(root, path, false);
    return parent.fd < 0 ? -1 : beneath_open(parent.fd, beneath_name(path), O_PATH);
}

/* By way of the descriptor, so that nothing can have taken the entry's place. */
static int open_to_read(int entry)
{
    autofree char *path = mem_printf("/proc/self/fd/%d", entry);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 || errno != EACCES)
        return fd;
    autoparent struct parent unlocked = {dup(entry), beneath_unlock(entry)};
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static int hash_entry(int entry, struct file_version *version)
{
    if (S_ISREG(version->mode)) {
        autoclose int fd = open_to_read(entry);
        return fd < 0 ? -errno : content_hash_file(fd, version->hash);
    }
    char target[PATH_MAX];
    ssize_t length = readlinkat(entry, "", target, sizeof target);
    if (length < 0)
        return -errno;
    content_hash(target, (size_t)length, version->hash);
    return 0;
}

int restore_inspect(int root, const char *path, struct stat *info, struct file_version *version)
{
    *info = (struct stat){0};
    *version = (struct file_version){0};
    autoclose int entry = open_entry(root, path);
    if (entry < 0 || fstat(entry, info) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -errno;
    *version = (struct file_version){info->st_mode, info->st_uid, info->st_gid};
    if (!S_ISREG(info->st_mode) && !S_ISLNK(info->st_mode))
        return 0;
    version->size = info->st_size;
    return hash_entry(entry, version);
}

DIR *restore_list(int root, const char *path)
{
    autoclose int entry = open_entry(root, path);
    struct stat info;
    if (entry < 0 || fstat(entry, &info) < 0 || !S_ISDIR(info.st_mode))
        return NULL;
    int fd = open_to_read(entry);
    return fd < 0 ? NULL : fdopendir(fd);
}

mode_t restore_mode(mode_t mode)
{
    return S_ISDIR(mode) ? mode : mode & ~(mode_t)(S_ISUID | S_ISGID);
}

/* The same each time, so that a second try finds what the first has left. */
static char *draft_name(const char *path)
{
    autofree char *digest = text_digest(path);
    return mem_printf(".sandboxd-undo-%s", digest);
}

bool restore_has_draft(int root, const char *path)
{
    autofree char *parent = beneath_parent(path);
    autofree char *draft = draft_name(path);
    return beneath_has(root, parent, draft);
}

/* Not by ctime, which changes when another link to the file is removed. */
static bool is_unchanged(int parent, const char *name, const struct stat *found)
{
    struct stat now;
    if (fstatat(parent, name, &now, AT_SYMLINK_NOFOLLOW) < 0)
        return !found->st_mode;
    return now.st_mode == found->st_mode && now.st_ino == found->st_ino &&
           (S_ISDIR(now.st_mode) ||
            (now.st_size == found->st_size && now.st_mtim.tv_sec == found->st_mtim.tv_sec &&
             now.st_mtim.tv_nsec == found->st_mtim.tv_nsec));
}

static int remove_entry(int parent, const char *name)
{
    bool removed = unlinkat(parent, name, 0) == 0 ||
                   (errno == EISDIR && unlinkat(parent, name, AT_REMOVEDIR) == 0);
    return removed ? 0 : -errno;
}

int restore_remove(int root, const char *path, const struct stat *found)
{
    autoparent struct parent parent = open_parent(root, path, false);
    if (parent.fd < 0)
        return -errno;
    const char *name = beneath_name(path);
    return is_unchanged(parent.fd, name, found) ? remove_entry(parent.fd, name) : -ESTALE;
}

int restore_move(int root, const char *path, const struct stat *found, const char *source)
{
    autoparent struct parent from = open_parent(root, source, false);
    autoclose int folder =
        from.fd < 0 ? -1 : beneath_open(from.fd, beneath_name(source), O_PATH | O_DIRECTORY);
    if (folder < 0)
        return -errno;
    /* Its ".." is written to. */
    autoparent struct parent unlocked = {dup(folder), beneath_unlock(folder)};
    autoparent struct parent to = open_parent(root, path, true);
    if (to.fd < 0)
        return -errno;
    const char *name = beneath_name(path);
    if (!is_unchanged(to.fd, name, found))
        return -ESTALE;
    int result = found->st_mode ? remove_entry(to.fd, name) : 0;
    /* A folder can replace only an empty folder, so this destroys nothing. */
    return result == 0 && renameat(from.fd, beneath_name(source), to.fd, name) < 0 ? -errno
                                                                                   : result;
}

static int set_attributes(int fd, const struct file_version *version)
{
    /* The owner may no longer be in the group. */
    if (fchown(fd, (uid_t)-1, version->gid) < 0 && errno != EPERM && errno != EINVAL)
        return -errno;
    return fchmod(fd, restore_mode(version->mode) & ALLPERMS) < 0 ? -errno : 0;
}

static int set_folder_attributes(int parent, const char *name, const struct file_version *version)
{
    autoclose int entry = beneath_open(parent, name, O_PATH | O_DIRECTORY);
    autoclose int fd = entry < 0 ? -1 : open_to_read(entry);
    return fd < 0 ? -errno : set_attributes(fd, version);
}

static int make_file(int parent, const char *name, const struct file_version *version, int content)
{
    autoclose int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    off_t offset = 0;
    ssize_t count = fd < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(fd, content, &offset, 64 * MIB);
    return count < 0 ? -errno : set_attributes(fd, version);
}

static int make_entry(int parent, const char *name, const struct file_version *version, int content)
{
    if (S_ISREG(version->mode))
        return make_file(parent, name, version, content);
    if (S_ISDIR(version->mode))
        return mkdirat(parent, name, 0700) < 0 ? -errno
                                               : set_folder_attributes(parent, name, version);
    char target[PATH_MAX] = "";
    bool made =
        pread(content, target, sizeof target - 1, 0) >= 0 && symlinkat(target, parent, name) == 0;
    return made ? 0 : -errno;
}

static int move_into_place(int parent, const char *draft, const char *name,
                           const struct stat *found, mode_t mode)
{
    if (!is_unchanged(parent, name, found))
        return -ESTALE;
    bool is_swap = found->st_mode && S_ISDIR(found->st_mode) != S_ISDIR(mode);
    int result = is_swap ? remove_entry(parent, name) : 0;
    return result == 0 && renameat(parent, draft, parent, name) < 0 ? -errno : result;
}

int restore_put(int root, const char *path, const struct stat *found,
                const struct file_version *version, int content)
{
    autoparent struct parent parent = open_parent(root, path, true);
    if (parent.fd < 0)
        return -errno;
    const char *name = beneath_name(path);
    if (S_ISDIR(found->st_mode) && S_ISDIR(version->mode))
        return set_folder_attributes(parent.fd, name, version);

    autofree char *draft = draft_name(path);
    remove_entry(parent.fd, draft);
    int result = make_entry(parent.fd, draft, version, content);
    if (result == 0)
        result = move_into_place(parent.fd, draft, name, found, version->mode);
    if (result < 0)
        remove_entry(parent.fd, draft);
    return result;
}
