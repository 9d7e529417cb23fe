#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int file_read(const char *path, size_t most, struct buf *out)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -errno;
    size_t before = out->length;
    ssize_t count;
    do
        count = buf_read(out, fd, 16 * KIB);
    while (count > 0 && out->length - before <= most);
    if (count == 0)
        return 0;
    buf_truncate(out, before);
    return count < 0 ? (int)count : -EFBIG;
}

int file_put(const char *path, const char *text)
{
    autoclose int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

int file_write_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = write(fd, (const char *)data + done, length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int file_in_memory(const void *data, size_t length)
{
    autoclose int fd = memfd_create("sandboxd", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    int result = file_write_all(fd, data, length);
    if (result < 0)
        return result;
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : mem_take_fd(&fd);
}

int file_make_folders(const char *path)
{
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return 0;
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return -errno;
    autofree char *parent = mem_copy(path, (size_t)(slash - path));
    int result = file_make_folders(parent);
    if (result < 0)
        return result;
    return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : -errno;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}
