#include "db/audit_reserve.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/mem.h"

#define SUFFIX  "-reserve"
#define RESERVE (8 * MIB)
#define AMPLE   (64 * MIB) /* for a log that is checkpointed at the usual pace */

static bool has_less_than(const char *path, uint64_t bytes)
{
    struct statvfs disk;
    return statvfs(path, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize < bytes;
}

void audit_reserve_make(const char *path)
{
    if (has_less_than(path, 2 * RESERVE))
        return;
    autofree char *reserve = mem_printf("%s" SUFFIX, path);
    int fd = open(reserve, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && fallocate(fd, 0, 0, RESERVE) < 0)
        unlink(reserve);
    mem_close_at(&fd);
}

bool audit_reserve_release(const char *path)
{
    if (!has_less_than(path, AMPLE))
        return false;
    autofree char *reserve = mem_printf("%s" SUFFIX, path);
    unlink(reserve);
    return true;
}
