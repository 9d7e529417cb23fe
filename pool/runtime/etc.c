#include "pool/runtime/etc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "pool/runtime/etc_links.h"
#include "pool/runtime/etc_private.h"

#define COPIED_SIZE_MAX (128 * KIB)
#define SMALL_FOLDER    2 /* paths: copying this many costs less than one mount */
#define FDS_LEFT        8 /* for what the caller passes afterwards */

/* Tables that say nothing about the host or its users, and are shown without a check of their
 * contents. Of /etc/ssl/certs only the authorities are here, since the host's own certificates name
 * it. */
static const char *const public_paths[] = {
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/certs/java/cacerts",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/openssl.cnf",
};

/* What programs open in /etc without a link. It is checked as the targets of links are. */
static const char *const opened_patterns[] = {
    "/etc/ImageMagick-*",
    "/etc/chromium.d",
    "/etc/crypto-policies/back-ends",
    "/etc/ghostscript",
    "/etc/java",
    "/etc/mono",
    "/etc/papersize",
    "/etc/perl/XML",
    "/etc/php/*/cli/conf.d",
    "/etc/php/*/mods-available",
    "/etc/terminfo/?",
    "/etc/texmf",
};

/* Installing a program changes one of these. */
static const char *const install_folders[] = {"/etc", "/usr/bin", "/usr/lib", "/usr/share"};

struct etc {
    const struct pool_env *pool_env;
    struct strv wanted;
    struct strv shown;
    struct strv examined;
    uint64_t stamp; /* of `examined`, when each was examined */
};

static uint64_t stamp_of(const struct stat *info)
{
    return info->st_ino + (uint64_t)info->st_ctim.tv_sec * 1000000000 +
           (uint64_t)info->st_ctim.tv_nsec;
}

static bool examine(struct etc *etc, const char *path, struct stat *info)
{
    STRV_ADD(&etc->examined, path);
    if (lstat(path, info) < 0)
        return false;
    etc->stamp += stamp_of(info);
    return true;
}

static bool is_current(const struct etc *etc)
{
    uint64_t stamp = 0;
    struct stat info;
    STRV_FOREACH (path, &etc->examined)
        stamp += lstat(path, &info) == 0 ? stamp_of(&info) : 0;
    return etc->examined.count && stamp == etc->stamp;
}

static bool is_within_any(const char *path, const struct strv *folders)
{
    STRV_FOREACH (folder, folders)
        if (paths_within(path, folder))
            return true;
    return false;
}

static bool holds_any(const char *folder, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        if (paths_within(path, folder))
            return true;
    return false;
}

static bool choose(struct etc *etc, const char *path, struct strv *shown);

/* Appends what is shown inside the folder, and returns whether that is all of it. */
static bool choose_inside(struct etc *etc, const char *path, struct strv *shown)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool whole = true;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        autofree char *child = mem_printf("%s/%s", path, entry->d_name);
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            whole &= choose(etc, child, shown);
    }
    closedir(folder);
    return whole;
}

/* Appends what is shown of the path, and returns whether that is all of it. */
static bool choose(struct etc *etc, const char *path, struct strv *shown)
{
    struct stat info;
    if ((!is_within_any(path, &etc->wanted) && !holds_any(path, &etc->wanted)) ||
        is_within_any(path, &etc->pool_env->private_paths) || !examine(etc, path, &info) ||
        etc_private(path, &info))
        return false;
    autostrv struct strv parts = {0};
    bool whole = !S_ISDIR(info.st_mode) || choose_inside(etc, path, &parts);
    if (whole && (!parts.count || parts.count > SMALL_FOLDER))
        STRV_ADD(shown, path);
    else
        strv_extend(shown, &parts);
    return whole;
}

static void add_matches(struct strv *paths, const char *pattern)
{
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        strv_add_all(paths, (const char *const *)found.gl_pathv);
    globfree(&found);
}

static void forget(struct etc *etc)
{
    strv_free(&etc->wanted);
    strv_free(&etc->shown);
    strv_free(&etc->examined);
    *etc = (struct etc){.pool_env = etc->pool_env};
}

static void choose_again(struct etc *etc)
{
    forget(etc);
    struct stat info;
    for (size_t i = 0; i < COUNT_OF(install_folders); i++)
        examine(etc, install_folders[i], &info);
    for (size_t i = 0; i < COUNT_OF(opened_patterns); i++)
        add_matches(&etc->wanted, opened_patterns[i]);
    etc_links_find(&etc->wanted);
    choose_inside(etc, "/etc", &etc->shown);
}

static bool is_world_readable(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && (info.st_mode & S_IROTH);
}

/* bubblewrap reads the whole table of mounts after it makes each, so a small file is copied.
 * Not a Python module, whose bytecode is valid only for the original's time. */
static int add_path(struct spawn *spawn, const char *path, struct error *err)
{
    struct stat info;
    autoclose int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        return error_errno(err, "cannot open %s", path);
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) || !(info.st_mode & S_IROTH) ||
        fnmatch("*.py", path, 0) == 0 || (uint64_t)info.st_size > COPIED_SIZE_MAX ||
        spawn->fd_count >= SPAWN_FDS_MAX - FDS_LEFT) {
        STRV_ADD(&spawn->argv, "--ro-bind-try", path, path);
        return 0;
    }
    STRV_ADD(&spawn->argv, "--perms", info.st_mode & S_IXOTH ? "0755" : "0644", "--file");
    strv_printf(&spawn->argv, "%d", spawn->fd_count);
    STRV_ADD(&spawn->argv, path);
    spawn->fds[spawn->fd_count++] = mem_take_fd(&fd);
    return 0;
}

int etc_add_options(struct etc *etc, const struct mounts *mounts, struct spawn *spawn,
                    struct error *err)
{
    if (!is_current(etc))
        choose_again(etc);
    STRV_FOREACH (path, &etc->shown) {
        if (mounts_cover(mounts, path))
            continue;
        /* A link stays a link, since what it leads to has not been checked. */
        char target[PATH_MAX] = {0};
        if (readlink(path, target, sizeof target - 1) > 0)
            STRV_ADD(&spawn->argv, "--symlink", target, path);
        else if (add_path(spawn, path, err) < 0)
            return -EMFILE;
    }
    for (size_t i = 0; i < COUNT_OF(public_paths); i++)
        if (is_world_readable(public_paths[i]) && !mounts_cover(mounts, public_paths[i]) &&
            add_path(spawn, public_paths[i], err) < 0)
            return -EMFILE;
    return 0;
}

struct etc *etc_new(const struct pool_env *pool_env)
{
    struct etc *etc = mem_alloc(sizeof *etc);
    *etc = (struct etc){.pool_env = pool_env};
    return etc;
}

void etc_free(struct etc *etc)
{
    forget(etc);
    free(etc);
}
