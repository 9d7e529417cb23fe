#include "client/copy/send.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "client/copy/entry.h"

struct source {
    int folder;
    const char *name;
    const char *path; /* for messages */
    unsigned depth;
};

static int send_entry(struct channel *channel, const struct source *source, struct error *err);

static int send_head(struct channel *channel, const struct source *source, const struct stat *info,
                     uint64_t size, struct error *err)
{
    const char *name = source->depth ? source->name : "";
    struct entry_head head = {htole32(info->st_mode), htole32((uint32_t)strlen(name)),
                              htole64(size), htole64((uint64_t)info->st_mtim.tv_sec),
                              htole32((uint32_t)info->st_mtim.tv_nsec)};
    int result = channel_write(channel, &head, sizeof head, err);
    return result < 0 ? result : channel_write(channel, name, strlen(name), err);
}

static int send_link(struct channel *channel, const struct source *source, const struct stat *info,
                     struct error *err)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(source->folder, source->name, target, sizeof target);
    if (length < 0)
        return error_errno(err, "cannot read %s", source->path);
    int result = send_head(channel, source, info, (uint64_t)length, err);
    return result < 0 ? result : channel_write(channel, target, (size_t)length, err);
}

static int is_not_dots(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

static int send_children(struct channel *channel, const struct source *source, int fd,
                         struct error *err)
{
    struct dirent **entries;
    int count = scandirat(fd, ".", &entries, is_not_dots, alphasort);
    if (count < 0)
        return error_errno(err, "cannot list %s", source->path);
    int result = 0;
    for (int i = 0; i < count; i++) {
        autofree char *path = mem_printf("%s/%s", source->path, entries[i]->d_name);
        struct source child = {fd, entries[i]->d_name, path, source->depth + 1};
        result = result < 0 ? result : send_entry(channel, &child, err);
        free(entries[i]);
    }
    free((void *)entries);
    struct entry_head end = {0};
    return result < 0 ? result : channel_write(channel, &end, sizeof end, err);
}

static int send_entry(struct channel *channel, const struct source *source, struct error *err)
{
    struct stat info;
    if (source->depth > ENTRY_DEPTH_MAX)
        return error_set(err, ELOOP, "%s is nested too deeply", source->path);
    if (fstatat(source->folder, source->name, &info, source->depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return error_errno(err, "cannot read %s", source->path);
    if (S_ISLNK(info.st_mode))
        return send_link(channel, source, &info, err);
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) {
        if (!source->depth)
            return error_set(err, EINVAL, "cannot copy %s: " ENTRY_SPECIAL, source->path);
        channel_leave_out(channel, source->path, ENTRY_SPECIAL);
        return 0;
    }
    int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC | (source->depth ? O_NOFOLLOW : 0);
    autoclose int fd = openat(source->folder, source->name, flags);
    if (fd < 0)
        return error_errno(err, "cannot read %s", source->path);
    uint64_t size = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0;
    int result = send_head(channel, source, &info, size, err);
    if (result < 0)
        return result;
    return S_ISDIR(info.st_mode) ? send_children(channel, source, fd, err)
                                 : channel_write_file(channel, fd, size, source->path, err);
}

int send_path(struct channel *channel, const char *path, struct error *err)
{
    return send_entry(channel, &(struct source){AT_FDCWD, path, path, 0}, err);
}
