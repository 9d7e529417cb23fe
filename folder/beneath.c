#include "folder/beneath.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"

int beneath_open(int root, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_NOFOLLOW | O_CLOEXEC),
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    return (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how);
}

bool beneath_stat(int root, const char *path, struct stat *info)
{
    autoclose int fd = beneath_open(root, path, O_PATH);
    return fd >= 0 && fstat(fd, info) == 0;
}

static bool find_birth(int root, const char *path, struct statx *info)
{
    autoclose int fd = beneath_open(root, path, O_PATH);
    return fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, info) == 0 &&
           (info->stx_mask & STATX_BTIME);
}

char *beneath_identity(int root, const char *path)
{
    struct statx info;
    if (!find_birth(root, path, &info))
        return NULL;
    return mem_printf("%ju %jd.%u", (uintmax_t)info.stx_ino, (intmax_t)info.stx_btime.tv_sec,
                      info.stx_btime.tv_nsec);
}

bool beneath_was_born_by(int root, const char *path, struct timespec time)
{
    struct statx info;
    if (!find_birth(root, path, &info))
        return true;
    return info.stx_btime.tv_sec == time.tv_sec ? info.stx_btime.tv_nsec <= time.tv_nsec
                                                : info.stx_btime.tv_sec < time.tv_sec;
}

bool beneath_has(int root, const char *path, const char *name)
{
    autofree char *entry = beneath_join(path, name);
    struct stat info;
    return beneath_stat(root, entry, &info);
}

char *beneath_read(int root, const char *path)
{
    struct stat info;
    if (!beneath_stat(root, path, &info) || !S_ISREG(info.st_mode))
        return NULL;
    autoclose int fd = beneath_open(root, path, O_RDONLY | O_NONBLOCK);
    autobuf struct buf text = {0};
    ssize_t count = -1;
    while (fd >= 0 && text.length <= MIB && (count = buf_read(&text, fd, 64 * KIB)) > 0)
        continue;
    if (count != 0 || strlen(buf_text(&text)) != text.length)
        return NULL;
    buf_trim(&text);
    return mem_strdup(buf_text(&text));
}

char *beneath_read_link(int root, const char *path)
{
    autoclose int fd = beneath_open(root, path, O_PATH);
    char target[PATH_MAX];
    ssize_t length = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof target);
    return length > 0 ? mem_copy(target, (size_t)length) : NULL;
}

DIR *beneath_list(int root, const char *path)
{
    int fd = beneath_open(root, path, O_RDONLY | O_DIRECTORY);
    return fd < 0 ? NULL : fdopendir(fd);
}

const struct dirent *beneath_next(DIR *listing)
{
    const struct dirent *entry = readdir(listing);
    while (entry && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")))
        entry = readdir(listing);
    return entry;
}

static int set_mode(int fd, mode_t mode)
{
    autofree char *path = mem_printf("/proc/self/fd/%d", fd);
    return chmod(path, mode);
}

int beneath_unlock(int folder)
{
    struct stat info;
    if (fstat(folder, &info) < 0 || (info.st_mode & S_IRWXU) == S_IRWXU ||
        set_mode(folder, info.st_mode | S_IRWXU) < 0)
        return -1;
    return (int)(info.st_mode & ALLPERMS);
}

void beneath_relock(int folder, int mode)
{
    if (mode >= 0)
        set_mode(folder, (mode_t)mode);
}

char *beneath_join(const char *path, const char *name)
{
    return mem_printf("%s%s%s", path, *path && *name ? "/" : "", name);
}

char *beneath_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return mem_copy(path, slash ? (size_t)(slash - path) : 0);
}

const char *beneath_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *beneath_rest(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}
