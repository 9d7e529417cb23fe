#include "history/comparison.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <search.h>
#include <string.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "folder/beneath.h"
#include "folder/file_watch.h"
#include "folder/watch.h"
#include "history/arrivals.h"
#include "history/caches.h"
#include "history/exclusions.h"

#define SECOND INT64_C(1000000000)

/* A path that this comparison has looked at, and the ctime that it had. */
struct visit {
    const char *path;
    int64_t ctime;
};

struct comparison {
    struct comparison_options options;
    int host_root;
    int root;
    struct stat root_info;
    bool is_remote; /* the kernel has no notice of what other machines change */
    struct watch *watch;
    struct file_watch *files;
    struct strv unwatched; /* files that have other names, and that `files` could not take */
    int64_t paths;

    /* Of the one that is going on. */
    int result;
    struct error *err;
    bool prepared;
    bool walking;    /* through the whole folder */
    bool saw_rename; /* of a folder */
    struct caches *caches;
    struct arrivals *arrivals;
    void *visits;        /* a search tree */
    struct strv folders; /* that may have lost entries without a notice of each */
    struct strv inodes;  /* of changed files that have other names */
};

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Times advance with the kernel's tick, and on some file systems only every two seconds. */
static bool is_recent(int64_t ctime)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds(now) - ctime < (ctime % SECOND ? SECOND / 20 : 3 * SECOND);
}

/* As beneath_open(), even where code has taken away the permissions of the folders above. */
static int open_unlocking(int root, const char *path, int flags) /* NOLINT(misc-no-recursion) */
{
    int fd = beneath_open(root, path, flags);
    if (fd >= 0 || errno != EACCES || !*path)
        return fd;
    autofree char *above = beneath_parent(path);
    autoclose int parent = *above ? open_unlocking(root, above, O_PATH | O_DIRECTORY) : dup(root);
    if (parent < 0)
        return -1;
    int mode = beneath_unlock(parent);
    fd = beneath_open(parent, beneath_name(path), flags);
    int cause = errno;
    beneath_relock(parent, mode);
    errno = cause;
    return fd;
}

static int store_link(struct comparison *comparison, int link, char *hash)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof target);
    return length < 0 ? -ENODATA
                      : contents_add(comparison->options.contents, target, (size_t)length, hash,
                                     comparison->err);
}

/* Opens the very file that was examined, whatever has taken its path since. */
static int store_file(struct comparison *comparison, int file, const struct file_version *before,
                      struct file_version *after)
{
    autofree char *name = mem_printf("/proc/self/fd/%d", file);
    autoclose int fd = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -ENODATA;
    /* A content that has not changed needs no copy, and so no room. */
    if (*before->hash && before->size == after->size && content_hash_file(fd, after->hash) == 0 &&
        text_equal(before->hash, after->hash))
        return 1;
    return contents_add_file(comparison->options.contents, fd, after->hash, comparison->err);
}

/* Sets the entry's hash or its gap. */
static int store_content(struct comparison *comparison, int fd, const struct file_version *before,
                         struct baseline_entry *entry)
{
    struct file_version *version = &entry->version;
    if (S_ISREG(version->mode) && version->size > comparison->options.max_file) {
        entry->gap = GAP_TOO_LARGE;
        return 0;
    }
    int result = S_ISLNK(version->mode) ? store_link(comparison, fd, version->hash)
                                        : store_file(comparison, fd, before, version);
    if (result <= 0) {
        *version->hash = '\0';
        entry->gap = result == 0 ? GAP_NO_ROOM : GAP_UNREADABLE;
    } else if (is_recent(entry->ctime)) {
        entry->ctime = 0;
    }
    return result < 0 && result != -ENODATA ? result : 0;
}

static struct baseline_entry describe(const struct stat *info)
{
    if (!S_ISDIR(info->st_mode) && !S_ISREG(info->st_mode) && !S_ISLNK(info->st_mode))
        return (struct baseline_entry){0};
    struct baseline_entry entry = {.version = {info->st_mode, info->st_uid, info->st_gid},
                                   .inode = (int64_t)info->st_ino};
    if (!S_ISDIR(info->st_mode)) {
        entry.version.size = info->st_size;
        entry.ctime = nanoseconds(info->st_ctim);
    }
    return entry;
}

static bool same_status(const struct baseline_entry *a, const struct baseline_entry *b)
{
    return a->version.mode == b->version.mode && a->version.size == b->version.size &&
           a->version.uid == b->version.uid && a->version.gid == b->version.gid &&
           a->inode == b->inode && a->ctime == b->ctime;
}

static int compare_visits(const void *a, const void *b)
{
    return strcmp(((const struct visit *)a)->path, ((const struct visit *)b)->path);
}

/* Returns false if the path has been looked at before, and has not changed since. */
static bool note_visit(struct comparison *comparison, const char *path, int64_t ctime)
{
    size_t size = strlen(path) + 1;
    struct visit *visit = mem_alloc(sizeof *visit + size);
    *visit = (struct visit){memcpy(visit + 1, path, size), ctime};
    struct visit **node = tsearch(visit, &comparison->visits, compare_visits);
    if (!node)
        abort();
    if (*node == visit)
        return true;
    free(visit);
    bool changed = (*node)->ctime != ctime;
    (*node)->ctime = ctime;
    return changed;
}

static bool has_content(const struct baseline_entry *entry)
{
    return entry->version.mode && !S_ISDIR(entry->version.mode);
}

/* Finds out where `after` has come from, and stores its content. */
static int take_in(struct comparison *comparison, const char *path, int fd,
                   const struct baseline_entry *before, struct baseline_entry *after)
{
    arrivals_note_departure(comparison->arrivals, before);
    int result = arrivals_examine(comparison->arrivals, path, after, comparison->err);
    return result == 0 && has_content(after)
               ? store_content(comparison, fd, &before->version, after)
               : result;
}

/* Completes `after`, and makes it the path's baseline. */
static int update_entry(struct comparison *comparison, const char *path, int fd, bool has_links,
                        const struct baseline_entry *before, struct baseline_entry *after)
{
    const struct comparison_options *options = &comparison->options;
    /* A write through mmap may leave the times as they were, so a notice counts for more. */
    bool looks_same = same_status(before, after);
    if (looks_same && (!has_content(after) || (comparison->walking && !before->gap)))
        return 0;
    int result = take_in(comparison, path, fd, before, after);
    if (result < 0)
        return result;
    bool changed = before->gap || after->gap
                       ? !looks_same
                       : !file_version_equal(&before->version, &after->version);
    if (changed && has_content(after) && has_links && !comparison->walking)
        strv_printf(&comparison->inodes, "%" PRId64, after->inode);
    if (changed &&
        (result = options->found(options->context, path, before, after, comparison->err)) < 0)
        return result;
    return baseline_set(options->baseline, path, after, comparison->err);
}

static int64_t find_maker(const struct comparison *comparison, const char *path,
                          const struct baseline_entry *before, const struct baseline_entry *after)
{
    if (text_equal(before->version.hash, after->version.hash))
        return before->made_by;
    return caches_is_cache(&after->version) && !arrivals_predates_run(comparison->arrivals, path)
               ? comparison->options.find_maker(comparison->options.context, path)
               : 0;
}

/* As update_entry(), where either version is a cache. */
static int update_cache(struct comparison *comparison, const char *path, int fd,
                        const struct baseline_entry *before, struct baseline_entry *after)
{
    if (same_status(before, after) && text_equal(before->version.hash, after->version.hash))
        return 0;
    after->made_by = find_maker(comparison, path, before, after);
    int result = take_in(comparison, path, fd, before, after);
    if (result == 0)
        result = caches_take_change(comparison->caches, path, before, after, comparison->err);
    return result < 0 ? result
                      : baseline_set(comparison->options.baseline, path, after, comparison->err);
}

static int compare_entry(struct comparison *comparison, const char *path, int fd,
                         const struct stat *info)
{
    struct baseline_entry before;
    struct baseline_entry after = describe(info);
    int result = baseline_get(comparison->options.baseline, path, &before, comparison->err);
    if (result < 0)
        return result;
    bool has_links = info->st_nlink > 1;
    if (S_ISDIR(info->st_mode))
        caches_examine(comparison->caches, comparison->root, path, &before, &after);
    if (S_ISREG(info->st_mode) && !file_watch_add(comparison->files, fd) && has_links)
        STRV_ADD(&comparison->unwatched, path);
    comparison->paths += (after.version.mode != 0) - (before.version.mode && !comparison->walking);

    result = caches_is_cache(&before.version) || caches_is_cache(&after.version)
                 ? update_cache(comparison, path, fd, &before, &after)
                 : update_entry(comparison, path, fd, has_links, &before, &after);
    return result < 0 ? result
                      : contents_commit_if_large(comparison->options.contents, comparison->err);
}

/* Returns whether the comparison can go on. */
static bool prepare(struct comparison *comparison)
{
    if (!comparison->prepared) {
        int64_t start = 0;
        comparison->result =
            comparison->options.prepare(comparison->options.context, &start, comparison->err);
        arrivals_set_start(comparison->arrivals, start);
        comparison->prepared = true;
    }
    return comparison->result == 0;
}

static bool looks_unchanged(struct comparison *comparison, const char *path,
                            const struct stat *info)
{
    struct baseline_entry before;
    struct baseline_entry now = describe(info);
    return baseline_get(comparison->options.baseline, path, &before, NULL) == 0 && !before.gap &&
           same_status(&before, &now);
}

/* Most of what a walk finds are files that have not changed, and those need not be opened. */
static bool pass_over(struct comparison *comparison, const char *path)
{
    int folder = watch_open_folder(comparison->watch);
    const char *name = beneath_name(path);
    struct stat info;
    if (!comparison->walking || folder < 0 ||
        fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(info.st_mode) ||
        info.st_nlink > 1 || !looks_unchanged(comparison, path, &info))
        return false;
    file_watch_add_at(comparison->files, folder, name);
    note_visit(comparison, path, nanoseconds(info.st_ctim));
    comparison->paths++;
    return true;
}

static void compare_path(void *context, const char *path)
{
    struct comparison *comparison = context;
    if (!comparison->is_remote) /* that is walked for every run, so it has to be quick */
        progress_add(comparison->options.progress, 1);
    if (!*path || exclusions_is_hidden(comparison->options.hide, path) || !prepare(comparison) ||
        pass_over(comparison, path))
        return;
    struct stat info = {0};
    autoclose int fd = open_unlocking(comparison->root, path, O_PATH);
    bool is_gone = fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
    if (!is_gone && (fd < 0 || fstat(fd, &info) < 0))
        return; /* nothing is known, so the baseline stands */
    if (note_visit(comparison, path, nanoseconds(info.st_ctim)))
        comparison->result = compare_entry(comparison, path, fd, &info);
}

static bool should_enter(void *context, const char *path)
{
    struct comparison *comparison = context;
    struct baseline_entry entry;
    if (!*path) {
        comparison->walking = true;
        comparison->paths = 0;
    }
    if (!prepare(comparison) || !*path)
        return comparison->result == 0;
    comparison->result = baseline_get(comparison->options.baseline, path, &entry, comparison->err);
    return S_ISDIR(entry.version.mode) && !caches_is_cache(&entry.version) &&
           !exclusions_is_hidden(comparison->options.hide, path);
}

static void note_move(void *context, const char *path, bool is_rename)
{
    struct comparison *comparison = context;
    comparison->saw_rename |= is_rename;
    STRV_ADD(&comparison->folders, path);
}

static bool was_visited(struct comparison *comparison, const char *path)
{
    return tfind(&(struct visit){path}, &comparison->visits, compare_visits) != NULL;
}

/* Whichever is compared is listed again then, if it has to be. */
static void check_unwatched(struct comparison *comparison, const struct strv *paths)
{
    STRV_FOREACH (path, paths) {
        if (was_visited(comparison, path))
            continue;
        struct stat info;
        if (beneath_stat(comparison->root, path, &info) && looks_unchanged(comparison, path, &info))
            STRV_ADD(&comparison->unwatched, path);
        else
            compare_path(comparison, path);
    }
}

/* Looks at the paths that can change with no notice of their own: those in a folder that was moved
 * or removed, and the other names of a file. */
static void compare_implied(struct comparison *comparison)
{
    struct baseline *baseline = comparison->options.baseline;
    autostrv struct strv paths = {0};
    if (comparison->walking) {
        strv_free(&comparison->folders);
        STRV_ADD(&comparison->folders, "");
    }
    STRV_FOREACH (folder, &comparison->folders)
        if (comparison->result == 0)
            comparison->result = baseline_list(baseline, folder, &paths, comparison->err);
    if (comparison->inodes.count && comparison->result == 0)
        comparison->result =
            baseline_list_links(baseline, &comparison->inodes, &paths, comparison->err);
    STRV_FOREACH (path, &paths)
        if (!was_visited(comparison, path))
            compare_path(comparison, path);
}

static void compare_changed(struct comparison *comparison)
{
    autostrv struct strv unwatched = comparison->unwatched;
    comparison->unwatched = (struct strv){0};
    file_watch_collect(comparison->files);
    watch_look(comparison->watch);
    if (!comparison->walking && file_watch_has_strays(comparison->files)) {
        watch_require_walk(comparison->watch);
        watch_look(comparison->watch);
    }
    check_unwatched(comparison, &unwatched);
    compare_implied(comparison);
    if (comparison->walking)
        file_watch_dismiss_strays(comparison->files);
}

static bool is_remote(int folder)
{
    static const uint32_t types[] = {NFS_SUPER_MAGIC,        V9FS_MAGIC,
                                     0x65735546 /* FUSE */,  0xff534d42 /* CIFS */,
                                     0xfe534d42 /* SMB 2 */, 0x00c36400 /* Ceph */};
    struct statfs info = {0};
    fstatfs(folder, &info);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((uint32_t)info.f_type == types[i])
            return true;
    return false;
}

/* The user may have put another folder at the path. */
static int open_root(struct comparison *comparison, struct error *err)
{
    const char *folder = comparison->options.folder;
    autoclose int root = beneath_open(comparison->host_root, folder + 1, O_PATH | O_DIRECTORY);
    struct stat info;
    if (root < 0 || fstat(root, &info) < 0)
        return error_errno(err, "cannot open %s", folder);
    if (comparison->watch && !comparison->is_remote &&
        info.st_dev == comparison->root_info.st_dev && info.st_ino == comparison->root_info.st_ino)
        return 0;
    comparison_reset(comparison);
    comparison->root = mem_take_fd(&root);
    comparison->root_info = info;
    comparison->is_remote = is_remote(comparison->root);
    comparison->watch = watch_new(comparison->root, compare_path, comparison);
    watch_set_filter(comparison->watch, should_enter);
    watch_set_move_visitor(comparison->watch, note_move);
    comparison->files = file_watch_new(comparison->root);
    return 0;
}

int comparison_run(struct comparison *comparison, struct error *err)
{
    if ((comparison->result = open_root(comparison, err)) < 0)
        return comparison->result;
    comparison->err = err;
    comparison->prepared = comparison->walking = comparison->saw_rename = false;
    const struct comparison_options *options = &comparison->options;
    comparison->caches = caches_new(options->baseline, options->found, options->context);
    comparison->arrivals = arrivals_new(options->baseline, comparison->root);
    compare_changed(comparison);
    if (comparison->result == 0 && (comparison->saw_rename || comparison->walking))
        comparison->result = caches_search(comparison->caches, comparison->root, err);
    if (comparison->result == 0)
        comparison->result = caches_report(comparison->caches, err);
    arrivals_free(TAKE(comparison->arrivals));
    caches_free(TAKE(comparison->caches));
    tdestroy(TAKE(comparison->visits), free);
    strv_free(&comparison->folders);
    strv_free(&comparison->inodes);
    if (comparison->walking)
        mem_shed();
    return comparison->result;
}

bool comparison_stand_by(const struct comparison *comparison, struct standby *standby)
{
    if (!comparison->watch || watch_fd(comparison->watch) < 0 || comparison->is_remote ||
        comparison->unwatched.count || comparison->result < 0)
        return false;
    standby->fds[STANDBY_FOLDER_NOTICES] = watch_fd(comparison->watch);
    standby->fds[STANDBY_FILE_NOTICES] = file_watch_fd(comparison->files);
    standby->count = STANDBY_FDS - (standby->fds[STANDBY_FILE_NOTICES] < 0);
    standby->device = comparison->root_info.st_dev;
    standby->inode = comparison->root_info.st_ino;
    return true;
}

int64_t comparison_paths(const struct comparison *comparison)
{
    return comparison->paths;
}

void comparison_reset(struct comparison *comparison)
{
    if (comparison->watch) {
        watch_free(TAKE(comparison->watch));
        file_watch_free(TAKE(comparison->files));
    }
    strv_free(&comparison->unwatched);
    mem_close_at(&comparison->root);
}

struct comparison *comparison_new(const struct comparison_options *options)
{
    struct comparison *comparison = mem_alloc(sizeof *comparison);
    comparison->options = *options;
    comparison->host_root = open("/", O_PATH | O_CLOEXEC);
    comparison->root = -1;
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    if (!comparison)
        return;
    comparison_reset(comparison);
    mem_close_at(&comparison->host_root);
    free(comparison);
}
