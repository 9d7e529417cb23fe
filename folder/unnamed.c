#include "folder/unnamed.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "folder/beneath.h"

#define BLOCK         512
#define DELETED       " (deleted)\n"
#define GVISOR_KERNEL "runsc-sandbox"

/* A folder, and how the process that is being looked at has it mounted. */
struct mounted {
    struct unnamed_folder *folder;
    struct statx on_host;
    struct statx inside;
    bool is_mounted;
};

struct counted {
    ino_t inode;
    uint64_t bytes;
};

struct search {
    struct mounted *mounts;
    size_t count;
};

/* It follows /proc's links, which may lead to a server that does not answer. */
static bool get_status(int folder, const char *path, struct statx *info)
{
    return statx(folder, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT,
                 STATX_INO | STATX_NLINK | STATX_BLOCKS | STATX_MNT_ID, info) == 0;
}

static bool same_device(const struct statx *a, const struct statx *b)
{
    return a->stx_dev_major == b->stx_dev_major && a->stx_dev_minor == b->stx_dev_minor;
}

static int compare_inodes(const void *a, const void *b)
{
    ino_t left = ((const struct counted *)a)->inode;
    ino_t right = ((const struct counted *)b)->inode;
    return (left > right) - (left < right);
}

uint64_t unnamed_counted(const struct unnamed_folder *folder, ino_t inode)
{
    struct counted **node = tfind(&(struct counted){inode}, &folder->inodes, compare_inodes);
    return node ? (*node)->bytes : 0;
}

/* A file that is found several times counts with the largest of its sizes. */
static void add(struct unnamed_folder *folder, ino_t inode, uint64_t bytes)
{
    struct counted file = {inode};
    struct counted **node = tfind(&file, &folder->inodes, compare_inodes);
    if (!node && !(node = tsearch(mem_copy(&file, sizeof file), &folder->inodes, compare_inodes)))
        abort();
    if (bytes <= (*node)->bytes)
        return;
    folder->bytes += bytes - (*node)->bytes;
    (*node)->bytes = bytes;
}

/* `link` is one of /proc's, to an open file. Returns false if it cannot be followed. */
static bool examine_link(const struct search *search, int folder, const char *link)
{
    struct statx file;
    if (!get_status(folder, link, &file))
        return false;
    for (size_t i = 0; i < search->count && !file.stx_nlink; i++) {
        const struct mounted *mount = &search->mounts[i];
        if (mount->is_mounted && same_device(&file, &mount->inside) &&
            file.stx_mnt_id == mount->inside.stx_mnt_id)
            add(mount->folder, file.stx_ino, BLOCK * file.stx_blocks);
    }
    return true;
}

static void examine_descriptors(const struct search *search, int thread)
{
    DIR *listing = beneath_list(thread, "fd");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = beneath_next(listing));)
        examine_link(search, dirfd(listing), entry->d_name);
    closedir(listing);
}

/* `line` is "START-END MODE OFFSET DEVICE INODE PATH (deleted)". Only root may ask for the size of
 * a mapped file. For others, it counts as far as it is mapped. */
static void examine_mapping(const struct search *search, const char *thread_id, const char *line)
{
    const char *path = strchr(line, '/');
    if (!path)
        return;
    char *rest;
    unsigned long long start = strtoull(line, &rest, 16);
    unsigned long long end = strtoull(rest + 1, &rest, 16);
    unsigned long long offset = strtoull(rest + sizeof " rwxp", &rest, 16);
    ino_t inode = strtoull(rest + 1 + strcspn(rest + 1, " "), NULL, 10);
    autofree char *link = mem_printf("/proc/%s/map_files/%llx-%llx", thread_id, start, end);
    if (examine_link(search, AT_FDCWD, link) || errno == ENOENT)
        return;
    for (size_t i = 0; i < search->count; i++) {
        const struct mounted *mount = &search->mounts[i];
        const char *name = mount->is_mounted ? text_after(path, mount->folder->target) : NULL;
        if (name && *name == '/')
            add(mount->folder, inode, offset + end - start);
    }
}

static void examine_mappings(const struct search *search, const char *thread_id)
{
    autofree char *path = mem_printf("/proc/%s/maps", thread_id);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return;
    autofree char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;)
        if (strstr(line, DELETED))
            examine_mapping(search, thread_id, line);
    fclose(maps);
}

static bool is_folder(const struct mounted *mount, const struct statx *info)
{
    return same_device(info, &mount->on_host) && info->stx_ino == mount->on_host.stx_ino;
}

/* Returns whether the thread has any of the folders mounted. */
static bool find_mounts(const struct search *search, int root)
{
    bool any = false;
    for (size_t i = 0; i < search->count; i++) {
        struct mounted *mount = &search->mounts[i];
        mount->is_mounted = get_status(root, mount->folder->target + 1, &mount->inside) &&
                            is_folder(mount, &mount->inside);
        any |= mount->is_mounted;
    }
    return any;
}

/* Its root is all but empty. That is asked first, since reading a command line can block. */
static bool is_gvisor_kernel(const char *thread_id, int root)
{
    if (get_status(root, "usr", &(struct statx){0}))
        return false;
    autofree char *path = mem_printf("/proc/%s/cmdline", thread_id);
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    char name[sizeof GVISOR_KERNEL];
    return fd >= 0 && read(fd, name, sizeof name) == sizeof name &&
           memcmp(name, GVISOR_KERNEL, sizeof name) == 0;
}

/* gVisor's kernel opens the code's files itself, from descriptors of another process's mounts. */
static bool find_open_mounts(const struct search *search, int thread)
{
    DIR *listing = beneath_list(thread, "fd");
    if (!listing)
        return false;
    bool any = false;
    for (const struct dirent *entry; (entry = beneath_next(listing));) {
        struct statx file;
        if (!get_status(dirfd(listing), entry->d_name, &file))
            continue;
        for (size_t i = 0; i < search->count; i++) {
            struct mounted *mount = &search->mounts[i];
            if (is_folder(mount, &file)) {
                mount->inside = file;
                mount->is_mounted = any = true;
            }
        }
    }
    closedir(listing);
    return any;
}

static bool uses_folders(const struct search *search, const char *thread_id, int thread, int root)
{
    return find_mounts(search, root) ||
           (is_gvisor_kernel(thread_id, root) && find_open_mounts(search, thread));
}

static bool share_descriptors(const char *thread_id, const char *other_id)
{
    return other_id && syscall(SYS_kcmp, strtol(thread_id, NULL, 10), strtol(other_id, NULL, 10),
                               KCMP_FILES, 0L, 0L) == 0;
}

/* A thread can have descriptors of its own, and the first can end before the others. */
static void examine_threads(const struct search *search, DIR *threads)
{
    autofree char *first = NULL;
    for (const struct dirent *entry; (entry = beneath_next(threads));) {
        if (share_descriptors(entry->d_name, first))
            continue;
        autoclose int thread = beneath_open(dirfd(threads), entry->d_name, O_PATH | O_DIRECTORY);
        autoclose int root = thread < 0 ? -1 : openat(thread, "root", O_PATH | O_CLOEXEC);
        if (root < 0 && errno == ENOENT)
            continue;
        if (root < 0 || !uses_folders(search, entry->d_name, thread, root))
            break;
        examine_descriptors(search, thread);
        if (!first)
            first = mem_strdup(entry->d_name);
    }
    if (first)
        examine_mappings(search, first);
}

static void examine_processes(const struct search *search)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = beneath_next(processes));) {
        autofree char *path = beneath_join(entry->d_name, "task");
        DIR *threads = entry->d_type == DT_DIR ? beneath_list(dirfd(processes), path) : NULL;
        if (!threads)
            continue;
        examine_threads(search, threads);
        closedir(threads);
    }
    closedir(processes);
}

void unnamed_find(struct unnamed_folder *folders, size_t count)
{
    autofree struct mounted *mounts = mem_resize(NULL, count + 1, sizeof *mounts);
    struct search search = {mounts, 0};
    for (size_t i = 0; i < count; i++) {
        struct mounted *next = &mounts[search.count];
        *next = (struct mounted){.folder = &folders[i]};
        search.count += folders[i].target && get_status(AT_FDCWD, folders[i].path, &next->on_host);
    }
    if (search.count)
        examine_processes(&search);
}

void unnamed_free(struct unnamed_folder *folder)
{
    tdestroy(TAKE(folder->inodes), free);
}
