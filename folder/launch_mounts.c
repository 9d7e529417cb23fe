#include "folder/launch_mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"
#include "folder/beneath.h"

#define LAUNCH_MOUNTS_MAX 1000

struct builder {
    const struct view_plan *plan;
    const char *folder;
    struct json *mounts;
    struct error *err;
};

/* Follows no link. Returns NULL if there is no such file. An inode's number alone is soon reused.
 */
static char *identify(const char *path, mode_t *mode)
{
    autoclose int host = open("/", O_PATH | O_CLOEXEC);
    autoclose int fd = beneath_open(host, path + 1, O_PATH);
    struct statx info;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_BTIME, &info) < 0)
        return NULL;
    *mode = info.stx_mode;
    return mem_printf("%ju %jd.%u", (uintmax_t)info.stx_ino, (intmax_t)info.stx_btime.tv_sec,
                      info.stx_btime.tv_nsec);
}

static const char *top_of(const char *target)
{
    return paths_within(target, GUEST_WORKSPACE) ? GUEST_WORKSPACE : VIEW_REPOSITORY;
}

static char *host_path(const struct builder *builder, const char *target)
{
    bool in_workspace = paths_within(target, GUEST_WORKSPACE);
    return mem_printf("%s%s", in_workspace ? builder->folder : builder->plan->repository,
                      target + strlen(top_of(target)));
}

static bool is_below_any(const struct strv *folders, const char *path)
{
    STRV_FOREACH (folder, folders)
        if (paths_within(path, folder) && !text_equal(path, folder))
            return true;
    return false;
}

/* With no `source`, the path is mounted on itself. The first mount for a target is kept. */
static void add(struct builder *builder, const char *target, const char *source, bool writable)
{
    if (json_get(builder->mounts, target))
        return;
    autofree char *path = host_path(builder, target);
    struct json *mount = json_set(builder->mounts, target, json_new_object());
    json_set_string(mount, "source", source ? source : path);
    json_set_bool(mount, "writable", writable);
    /* git replaces these files often, and they cannot make it run anything. */
    if (!source && !writable && text_is_among(beneath_name(target), " HEAD index "))
        return;
    mode_t mode;
    autofree char *identity = identify(path, &mode);
    json_set_string(mount, "covers", path);
    json_set_string(mount, "identity", identity);
}

/* A file that reads as `text`; with no text, a file or folder that nobody may open. Sessions share
 * them, so each appears whole. It is the mount that refuses a write, so that the error says so. */
static char *make_stand_in(bool is_folder, const char *text)
{
    autofree char *folder = paths_in_state("stand-ins");
    autofree char *name = text ? text_digest(text) : mem_strdup(is_folder ? "folder" : "file");
    autofree char *path = beneath_join(folder, name);
    autofree char *draft = mem_printf("%s.%d", path, getpid());
    if (access(path, F_OK) == 0)
        return TAKE(path);
    mkdir(folder, 0700);
    bool made = is_folder ? mkdir(path, 0) == 0 || errno == EEXIST
                          : mknod(draft, S_IFREG | 0600, 0) == 0 &&
                                (!text || file_put(draft, text) >= 0) &&
                                chmod(draft, text ? 0666 : 0) == 0 && rename(draft, path) == 0;
    return made ? TAKE(path) : NULL;
}

static int protect(struct builder *builder, const char *target, bool covered, const char *text)
{
    autofree char *path = host_path(builder, target);
    mode_t mode;
    autofree char *identity = identify(path, &mode);
    if (!identity && errno != ENOENT)
        return error_errno(builder->err, "cannot open %s", path);
    bool is_read_only = is_below_any(&builder->plan->read_only, target);
    if (!identity || is_below_any(&builder->plan->hidden, target) || (is_read_only && !covered))
        return 0;
    if (S_ISLNK(mode) && covered && !text) /* what it leads to is hidden */
        return 0;
    if (S_ISLNK(mode))
        return error_set(builder->err, ELOOP,
                         "%s is a symbolic link, which this engine cannot make read-only; replace "
                         "it with a copy, or use bwrap or rootless Podman",
                         path);
    if (utf8_valid_length(path, strlen(path)) < strlen(path)) /* the mounts travel as JSON */
        return error_set(builder->err, EILSEQ,
                         "the path %s is not valid UTF-8, so this engine cannot protect or hide "
                         "it; rename it, or use bwrap or rootless Podman",
                         path);
    autofree char *stand_in = covered ? make_stand_in(S_ISDIR(mode), text) : NULL;
    if (covered && !stand_in)
        return error_errno(builder->err, "cannot make a stand-in for %s in the state folder", path);
    add(builder, target, stand_in, false);
    return 0;
}

/* A mount point cannot be renamed. */
static void pin_parents(struct builder *builder, const char *target)
{
    const struct view_plan *plan = builder->plan;
    autofree char *parent = mem_strdup(target);
    for (char *slash; (slash = strrchr(parent, '/')) > parent + strlen(top_of(target));) {
        *slash = '\0';
        if (plan->writable && !is_below_any(&plan->read_only, parent))
            add(builder, parent, NULL, true);
    }
}

struct json *launch_mounts_new(const struct view_plan *plan, const char *folder, struct error *err)
{
    autojson struct json *mounts = json_new_object();
    struct builder builder = {plan, folder, mounts, err};
    if (plan->read_only.count + plan->hidden.count + plan->replaced.count > LAUNCH_MOUNTS_MAX) {
        error_set(err, E2BIG,
                  "it has more than %d paths to protect or hide, which is too many for this "
                  "engine; mount a smaller folder, or use bwrap or rootless Podman",
                  LAUNCH_MOUNTS_MAX);
        return NULL;
    }
    STRV_FOREACH (path, &plan->hidden)
        if (protect(&builder, path, true, NULL) < 0)
            return NULL;
    for (size_t i = 0; i < plan->replaced.count; i += 2)
        if (protect(&builder, plan->replaced.items[i], true, plan->replaced.items[i + 1]) < 0)
            return NULL;
    STRV_FOREACH (path, &plan->read_only)
        if (protect(&builder, path, false, NULL) < 0)
            return NULL;
    autojson struct json *protected = json_copy(mounts);
    JSON_FOREACH (mount, protected)
        pin_parents(&builder, json_key(mount));
    if (plan->repository)
        add(&builder, VIEW_REPOSITORY, NULL, plan->writable);
    return TAKE(mounts);
}

const char *launch_mounts_find_lost(const struct json *mounts)
{
    JSON_FOREACH (mount, mounts) {
        const char *path = json_get_string(mount, "covers");
        mode_t mode;
        autofree char *identity = path ? identify(path, &mode) : NULL;
        if (path && !text_equal(identity, json_get_string(mount, "identity")))
            return json_key(mount);
    }
    return NULL;
}

bool launch_mounts_cover(const struct json *mounts, const char *path, bool hidden)
{
    JSON_FOREACH (mount, mounts) {
        const char *covered = json_get_string(mount, "covers");
        bool hides = covered && !text_equal(covered, json_get_string(mount, "source"));
        if (paths_within(path, json_key(mount)) &&
            (hidden ? hides : !json_true(json_get(mount, "writable"))))
            return true;
    }
    return false;
}

const char *launch_mounts_find_uncovered(const struct json *mounts, const struct strv *paths,
                                         bool hidden)
{
    STRV_FOREACH (path, paths)
        if (!launch_mounts_cover(mounts, path, hidden))
            return path;
    return NULL;
}
