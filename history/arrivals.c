#include "history/arrivals.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <search.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <time.h>

#include "folder/beneath.h"

#define SECOND INT64_C(1000000)

struct arrivals {
    struct baseline *baseline;
    int root;
    int64_t start;
    void *departed; /* a search tree of inodes */
};

/* Others, such as ZFS, may go by the tick alone. */
static bool has_kernels_stamps(const char *folder)
{
    struct statfs info = {0};
    statfs(folder, &info);
    uint32_t type = (uint32_t)info.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC;
}

/* Since Linux 6.13, a change to a file whose times have been read gets a later stamp than any
 * before it, even within a tick. No file gets an earlier one afterwards. */
static bool take_new_stamp(struct timespec *stamp)
{
    autoclose int fd = memfd_create("stamp", MFD_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || futimens(fd, NULL) < 0 || fstat(fd, &info) < 0)
        return false;
    *stamp = info.st_ctim;
    return true;
}

int64_t arrivals_now(const char *folder)
{
    struct timespec now;
    if (!has_kernels_stamps(folder) || !take_new_stamp(&now))
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

static int compare_inodes(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

void arrivals_note_departure(struct arrivals *arrivals, const struct baseline_entry *entry)
{
    const int64_t *inode = &entry->inode;
    if (arrivals->start && *inode && !tfind(inode, &arrivals->departed, compare_inodes) &&
        !tsearch(mem_copy(inode, sizeof *inode), &arrivals->departed, compare_inodes))
        abort();
}

/* Where no time of birth is kept, the last write has to do. Some file systems round a time down to
 * two seconds. */
bool arrivals_predates_run(const struct arrivals *arrivals, const char *path)
{
    autoclose int fd = beneath_open(arrivals->root, path, O_PATH);
    struct statx info;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_MTIME, &info) < 0)
        return false;
    struct statx_timestamp born = info.stx_mask & STATX_BTIME ? info.stx_btime : info.stx_mtime;
    return born.tv_nsec ? born.tv_sec * SECOND + born.tv_nsec / 1000 < arrivals->start
                        : born.tv_sec + 2 <= arrivals->start / SECOND;
}

int arrivals_examine(struct arrivals *arrivals, const char *path, struct baseline_entry *entry,
                     struct error *err)
{
    if (!arrivals->start || !entry->version.mode ||
        tfind(&entry->inode, &arrivals->departed, compare_inodes) ||
        !arrivals_predates_run(arrivals, path))
        return 0;
    autostrv struct strv inodes = {0};
    autostrv struct strv names = {0};
    strv_printf(&inodes, "%" PRId64, entry->inode);
    int result = baseline_list_links(arrivals->baseline, &inodes, &names, err);
    autofree char *identity = names.count ? NULL : arrivals_identify(arrivals->root, path);
    if (identity)
        snprintf(entry->moved_in, sizeof entry->moved_in, "%s", identity);
    return result;
}

char *arrivals_identify(int root, const char *path)
{
    char *identity = beneath_identity(root, path);
    struct stat info;
    return identity || !beneath_stat(root, path, &info) ? identity
                                                        : mem_printf("%ju", (uintmax_t)info.st_ino);
}

void arrivals_set_start(struct arrivals *arrivals, int64_t start)
{
    arrivals->start = start;
}

struct arrivals *arrivals_new(struct baseline *baseline, int root)
{
    struct arrivals *arrivals = mem_alloc(sizeof *arrivals);
    *arrivals = (struct arrivals){baseline, root};
    return arrivals;
}

void arrivals_free(struct arrivals *arrivals)
{
    tdestroy(arrivals->departed, free);
    free(arrivals);
}
