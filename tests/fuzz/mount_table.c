#include "tests/fuzz/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "tests/fuzz/fuzz.h"

#define TABLE_MAX 512
#define FDS_MAX   256

struct place {
    struct mount *mount; /* NULL outside the sandbox */
    const char *file;
};

struct mount {
    struct place point; /* with no mount while it is detached */
    const char *source;
    bool is_read_only;
};

static struct {
    struct mount mounts[TABLE_MAX]; /* the first is the root */
    size_t count;
    struct place places[FDS_MAX]; /* of the mounter's descriptors */
    struct strv files;            /* owns the paths above */
    const char *scratch;          /* stands for the mounter's own /tmp */
    bool is_inside;               /* the mounter is in the sandbox's namespace */
    int sandbox_namespace;
} table;

#define EACH_MOUNT(each)                                                                           \
    for (struct mount *each = table.mounts; each < table.mounts + table.count; each++) /* NOLINT   \
                                                                                        */

static const char *join(const char *folder, const char *name)
{
    strv_printf(&table.files, "%s/%s", folder, name);
    return table.files.items[table.files.count - 1];
}

static int fail(int code)
{
    errno = code;
    return -1;
}

static struct place top_of(struct place place)
{
    EACH_MOUNT(each)
    if (place.mount && each->point.mount == place.mount && text_equal(each->point.file, place.file))
        return top_of((struct place){each, each->source});
    return place;
}

/* Follows no link. With `makes`, missing folders are made. */
static int walk(struct place *place, const char *path, bool makes)
{
    autostrv struct strv names = {0};
    strv_split(&names, path, "/");
    STRV_FOREACH (name, &names) {
        struct stat info;
        HOLDS(!text_equal(name, "..") && lstat(place->file, &info) == 0);
        if (S_ISLNK(info.st_mode))
            return fail(ELOOP);
        *place = top_of((struct place){place->mount, join(place->file, name)});
        if (makes)
            mkdir(place->file, 0755);
        if (lstat(place->file, &info) < 0)
            return errno == EACCES ? fail(ENOENT) : -1; /* the mounter may enter a stand-in */
    }
    return 0;
}

static struct place root(void)
{
    return (struct place){table.mounts, table.mounts->source};
}

static int open_place(struct place place, int flags)
{
    int fd = open(place.file, O_PATH | O_NOFOLLOW | O_CLOEXEC | flags);
    HOLDS(fd < FDS_MAX);
    if (fd >= 0)
        table.places[fd] = place;
    return fd;
}

/* NULL if the table is full. */
static struct mount *copy_mount(struct place from, bool is_recursive)
{
    size_t count = table.count;
    if (count == TABLE_MAX)
        return NULL;
    struct mount *copy = &table.mounts[table.count++];
    *copy =
        (struct mount){.source = from.file, .is_read_only = from.mount && from.mount->is_read_only};
    for (struct mount *each = table.mounts; is_recursive && each < table.mounts + count; each++) {
        if (each->point.mount != from.mount || !paths_within(each->point.file, from.file))
            continue;
        struct mount *child = copy_mount((struct place){each, each->source}, true);
        if (!child)
            return NULL;
        child->point = (struct place){copy, each->point.file};
    }
    return copy;
}

static void set_read_only(struct mount *mount, bool is_read_only, bool is_recursive)
{
    mount->is_read_only = is_read_only;
    EACH_MOUNT(each)
    if (is_recursive && each->point.mount == mount)
        set_read_only(each, is_read_only, true);
}

/* The mounter's system calls. Only its own namespace has its /tmp. */

static const char *in_scratch(const char *path)
{
    HOLDS(!table.is_inside && text_after(path, "/tmp/"));
    return join(table.scratch, path + strlen("/tmp/"));
}

static int table_open(const char *path)
{
    bool is_root = text_equal(path, "/");
    return open_place(
        is_root && table.is_inside ? root() : (struct place){NULL, is_root ? "/" : table.scratch},
        0);
}

static int table_setns(int fd, int type)
{
    table.is_inside = type == CLONE_NEWNS && fd == table.sandbox_namespace;
    return 0;
}

static int table_mount(const char *target)
{
    HOLDS(!table.is_inside);
    if (!text_equal(target, "/tmp"))
        return 0;
    autofree char *name = mem_printf("scratch-%zu", table.files.count);
    return mkdir(table.scratch = join(fuzz_folder(), name), 0700);
}

static int table_beneath_open(int folder, const char *path, int flags)
{
    struct place place = table.places[folder];
    if (!place.mount)
        return open_place((struct place){NULL, join("", path)}, flags);
    return walk(&place, path, false) < 0 ? -1 : open_place(place, flags);
}

static int table_open_tree(int fd, const char *path, unsigned flags)
{
    if (fd == -1)
        return fail(EBADF);
    struct place from = *path ? (struct place){NULL, in_scratch(path)} : table.places[fd];
    HOLDS(table.is_inside == (from.mount != NULL));
    struct mount *copy = copy_mount(from, flags & AT_RECURSIVE);
    return copy ? open_place((struct place){copy, from.file}, 0) : fail(ENOSPC);
}

static int table_mount_setattr(int fd, unsigned flags, const struct mount_attr *attributes)
{
    if (fd < 0)
        return fail(EBADF);
    if ((attributes->attr_set | attributes->attr_clr) & MOUNT_ATTR_RDONLY)
        set_read_only(table.places[fd].mount, !attributes->attr_clr, flags & AT_RECURSIVE);
    return 0;
}

static int table_move_mount(int tree, int target)
{
    struct stat source;
    struct stat point;
    HOLDS(table.is_inside && fstat(tree, &source) == 0 && fstat(target, &point) == 0);
    if (S_ISDIR(source.st_mode) != S_ISDIR(point.st_mode))
        return fail(EINVAL);
    table.places[tree].mount->point = top_of(table.places[target]);
    return 0;
}

static int table_statx(int fd, struct statx *info)
{
    if (fd < 0)
        return fail(EBADF);
    bool is_top = text_equal(table.places[fd].file, table.places[fd].mount->source);
    info->stx_attributes = is_top ? STATX_ATTR_MOUNT_ROOT : 0;
    return 0;
}

static int table_fstatfs(int fd, struct statfs *usage)
{
    *usage = (struct statfs){.f_type = TMPFS_MAGIC,
                             .f_flags = table.places[fd].mount->is_read_only ? ST_RDONLY : 0};
    return 0;
}

static int table_mkdirat(int folder, const char *name)
{
    if (folder >= 0 && table.places[folder].mount->is_read_only)
        return fail(faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? EEXIST : EROFS);
    return mkdirat(folder, name, 0755);
}

/* The mounter has every capability. So what it makes stays open to us until it has been filled. */
static int table_mkdir(const char *path, mode_t mode)
{
    return mkdir(in_scratch(path), paths_within(path, "/tmp/own") ? 0755 : mode);
}

static int table_file_put(const char *path, const char *text)
{
    const char *file = in_scratch(path);
    return chmod(file, 0600) < 0 || file_put(file, text) < 0 ? -1 : chmod(file, 0444);
}

#define beneath_open                                table_beneath_open
#define dup(fd)                                     open_place(table.places[fd], 0)
#define file_put                                    table_file_put
#define fstatfs                                     table_fstatfs
#define mkdir                                       table_mkdir
#define mkdirat(folder, name, mode)                 table_mkdirat(folder, name)
#define mknod(path, mode, device)                   mknod(in_scratch(path), mode, device)
#define mount(source, target, ...)                  table_mount(target)
#define mount_setattr(fd, path, flags, values, ...) table_mount_setattr(fd, flags, values)
#define mounter_run                                 table_mounter_run
#define move_mount(tree, path, target, ...)         table_move_mount(tree, target)
#define open(path, flags)                           table_open(path)
#define open_tree                                   table_open_tree
#define openat(...)                                 (table.sandbox_namespace = table_open(""))
#define setns                                       table_setns
#define statx(fd, path, flags, mask, info)          table_statx(fd, info)
#define unshare(flags)                              0
#include "folder/mounter.c" /* NOLINT(bugprone-suspicious-include) */
#undef mkdir

int mount_table_run_mounter(const struct view_plan *plan, struct error *err)
{
    bool was_open[FDS_MAX];
    for (int fd = 0; fd < FDS_MAX; fd++)
        was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    mode_t mask = umask(0);
    table.is_inside = false;
    int result = mounter_run(&(struct view){0}, plan, err);
    umask(mask);
    for (int fd = 0; fd < FDS_MAX; fd++)
        if (!was_open[fd])
            close(fd);
    return result;
}

void mount_table_open(void)
{
    table.count = 1;
    table.mounts[0] = (struct mount){.source = join(fuzz_folder(), "root"), .is_read_only = true};
    table.scratch = fuzz_folder();
    HOLDS(mkdir(root().file, 0755) == 0);
}

void mount_table_close(void)
{
    strv_free(&table.files);
}

void mount_table_bind(const char *source, const char *target, bool read_only)
{
    struct place point = root();
    HOLDS(walk(&point, target, true) == 0 && table.count < TABLE_MAX);
    table.mounts[table.count++] = (struct mount){point, join("", source + 1), read_only};
}

static bool is_attached(const struct mount *mount)
{
    return mount && (mount == table.mounts || is_attached(mount->point.mount));
}

struct sight mount_table_look(const char *path)
{
    struct place place = root();
    if (walk(&place, path, false) < 0)
        return (struct sight){0};
    struct sight sight = {place.file, place.mount->is_read_only,
                          text_equal(place.file, place.mount->source)};
    EACH_MOUNT(each)
    sight.is_pinned |= text_equal(each->point.file, place.file) && is_attached(each);
    return sight;
}

size_t mount_table_count(void)
{
    size_t count = 0;
    EACH_MOUNT(each)
    count += is_attached(each);
    return count;
}
