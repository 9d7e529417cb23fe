#include "client/install/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

#define FILE_MAX (512 * MIB)
#define BACKUPS  "backups"

int rewrite_open(struct rewrite *rewrite, struct error *err)
{
    if (lstat(rewrite->path, &rewrite->info) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot read it");
    rewrite->target = realpath(rewrite->path, NULL);
    if (!rewrite->target || stat(rewrite->target, &rewrite->info) < 0)
        return error_errno(err, "cannot follow the link");
    if (!S_ISREG(rewrite->info.st_mode))
        return error_set(err, EINVAL, "it is not a file");
    errno = -file_read(rewrite->target, FILE_MAX, &rewrite->before);
    return errno ? error_errno(err, "cannot read it") : 0;
}

static int fill(int fd, const char *path, const struct buf *text, struct error *err)
{
    errno = -file_write_all(fd, buf_text(text), text->length);
    return errno || fsync(fd) < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

/* Access lists and security labels are among the attributes. */
static int copy_permissions(const struct rewrite *rewrite, int fd, struct error *err)
{
    if (fchown(fd, rewrite->info.st_uid, rewrite->info.st_gid) < 0)
        return error_errno(err, "cannot keep its owner and group");
    autofree char *names = mem_alloc(XATTR_LIST_MAX);
    autofree char *value = mem_alloc(XATTR_SIZE_MAX);
    ssize_t length = listxattr(rewrite->target, names, XATTR_LIST_MAX);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = getxattr(rewrite->target, names + at, value, XATTR_SIZE_MAX);
        if (size < 0 || fsetxattr(fd, names + at, value, (size_t)size, 0) < 0)
            return error_errno(err, "cannot keep its attribute %s", names + at);
    }
    return fchmod(fd, rewrite->info.st_mode & 07777) < 0 ? error_errno(err, "cannot keep its mode")
                                                         : 0;
}

/* In the state folder, since the file holds secrets and its own folder is often a repository. */
static int back_up(struct rewrite *rewrite, struct error *err)
{
    autofree char *folder = paths_in_state(BACKUPS);
    autofree char *digest = text_digest(rewrite->path);
    for (unsigned number = 1;; number++) {
        autofree char *path =
            mem_printf("%s/%s-%.100s.%u", folder, digest, basename(rewrite->path), number);
        autoclose int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 && errno == EEXIST)
            continue;
        if (fd < 0)
            return error_errno(err, "cannot make the backup %s", path);
        rewrite->backup = TAKE(path);
        return fill(fd, rewrite->backup, &rewrite->before, err);
    }
}

static bool is_unchanged(const struct rewrite *rewrite)
{
    autorewrite struct rewrite now = {rewrite->path};
    return rewrite_open(&now, NULL) == 0 && now.before.length == rewrite->before.length &&
           memcmp(buf_text(&now.before), buf_text(&rewrite->before), now.before.length) == 0;
}

static int replace(struct rewrite *rewrite, const char *target, const char *draft_folder,
                   const struct buf *after, struct error *err)
{
    autofree char *draft = mem_printf("%s/.sandboxd-XXXXXX", draft_folder);
    autoclose int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot make a file in %s", draft_folder);
    int result = fill(fd, draft, after, err);
    if (result == 0 && rewrite->target)
        result = copy_permissions(rewrite, fd, err);
    if (result == 0 && rewrite->target)
        result = back_up(rewrite, err);
    if (result == 0 && !is_unchanged(rewrite))
        result = error_set(err, EAGAIN, "another program has just changed it; try again");
    if (result == 0 && rename(draft, target) < 0)
        result = error_errno(err, "cannot replace it");
    if (result < 0)
        unlink(draft);
    if (result < 0 && rewrite->backup)
        unlink(rewrite->backup);
    if (result < 0)
        free(TAKE(rewrite->backup));
    return result;
}

int rewrite_commit(struct rewrite *rewrite, const struct buf *after, struct error *err)
{
    const char *target = rewrite->target ? rewrite->target : rewrite->path;
    if (rewrite->target && access(target, W_OK) < 0)
        return error_errno(err, "cannot write to it");
    if (rewrite->target && rewrite->info.st_nlink > 1)
        return error_set(err, EMLINK, "it has another hard link, which would be left behind");
    autofree char *folder = paths_parent(target);
    errno = -file_make_folders(folder);
    if (errno)
        return error_errno(err, "cannot make %s", folder);
    autofree char *backups = paths_in_state(BACKUPS);
    errno = -file_make_folders(backups);
    if (errno)
        return error_errno(err, "cannot make %s", backups);
    /* A best-effort lock against other runs of sandboxctl. MCP clients do not take it. */
    autoclose int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0)
        flock(lock, LOCK_EX);
    /* A crash can leave a temporary file with secrets, but rename() needs one file system. */
    int result = replace(rewrite, target, backups, after, err);
    return result == -EXDEV ? replace(rewrite, target, folder, after, err) : result;
}

void rewrite_free(struct rewrite *rewrite)
{
    free(TAKE(rewrite->target));
    free(TAKE(rewrite->backup));
    buf_free(&rewrite->before);
}
