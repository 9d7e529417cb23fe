#include "pool/mounts.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"
#include "pool/guest.h"

const char *const mounts_stored[] = {GUEST_WORKSPACE, GUEST_PRIVATE "/home", "/tmp", NULL};

bool mounts_is_stored(const struct spec *spec, const char *target)
{
    return spec->storage_folder &&
           (text_equal(target, GUEST_PRIVATE "/home") ||
            (text_equal(target, GUEST_WORKSPACE) && !spec->workspace_folder) ||
            (text_equal(target, "/tmp") && spec->tmp_on_disk));
}

char *mounts_stored_source(const struct spec *spec, const char *target)
{
    return mounts_is_stored(spec, target)
               ? mem_printf("%s%s", spec->storage_folder, strrchr(target, '/'))
               : NULL;
}

const struct mount_entry *mounts_find(const struct mounts *mounts, const char *target)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (text_equal(target, mounts->entries[i].target))
            return &mounts->entries[i];
    return NULL;
}

bool mounts_cover(const struct mounts *mounts, const char *path)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (paths_within(path, mounts->entries[i].target))
            return true;
    return false;
}

static int add(struct mounts *mounts, const struct pool_env *pool_env, const char *source,
               const char *target, bool writable, struct error *err)
{
    autofree char *real = realpath(source, NULL);
    struct stat info;
    if (!real || stat(real, &info) < 0)
        return error_errno(err, "cannot mount %s%s", source, utf8_accent_hint(source));
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return error_set(err, EINVAL, "cannot mount %s: it is neither a folder nor a file", source);
    /* Read-only is no protection here: a socket can be connected to all the same. */
    STRV_FOREACH (secret, &pool_env->private_paths)
        if (paths_within(secret, real) || paths_within(real, secret))
            return error_set(err, EPERM,
                             "cannot mount %s: it would show sandboxd's own %s to the sandbox; "
                             "name a folder that does not overlap it",
                             source, secret);
    const struct mount_entry *rival = mounts_find(mounts, target);
    if (rival && text_equal(rival->source, real))
        return 0;
    if (rival)
        return error_set(err, EEXIST,
                         "cannot mount %s at %s: %s is mounted there; give one of them another "
                         "target",
                         source, target, rival->source);
    if (mounts->count == MOUNTS_MAX)
        return error_set(err, E2BIG, "cannot mount %s: more than %d mounts", source, MOUNTS_MAX);
    mounts->entries[mounts->count++] = (struct mount_entry){
        .source = TAKE(real),
        .target = mem_strdup(target),
        .is_folder = S_ISDIR(info.st_mode),
        .writable = writable,
        .uid = info.st_uid,
        .gid = info.st_gid,
    };
    return 0;
}

int mounts_add(struct mounts *mounts, const struct pool_env *pool_env, const char *source,
               const char *target, struct error *err)
{
    static const char *const reserved[] = {"/proc", "/dev", GUEST_PRIVATE, GUEST_WORKSPACE};
    autofree char *clean = target[0] == '/' ? paths_clean(target) : NULL;
    bool usable = clean && !text_equal(clean, "/") && !text_equal(clean, "/tmp");
    for (size_t i = 0; usable && i < COUNT_OF(reserved); i++)
        usable = !paths_within(clean, reserved[i]);
    if (!usable)
        return error_set(err, EINVAL,
                         "cannot mount %s at %s: the sandbox needs that place itself; write "
                         "\"%s:/data\" to mount it elsewhere",
                         source, target, source);
    return add(mounts, pool_env, source, clean, false, err);
}

void mounts_parse(const char *entry, char **source, char **target)
{
    autofree char *text = mem_strdup(entry);
    if (text_equal(strrchr(text, ':'), ":ro"))
        *strrchr(text, ':') = '\0';
    char *colon = strstr(text, ":/");
    if (colon)
        *colon = '\0';
    *source = paths_absolute(text);
    *target = mem_strdup(colon ? colon + 1 : *source);
}

/* These alone may be inside the state folder. They come first, since others may be in /tmp. */
static int add_storage(struct mounts *mounts, const struct spec *spec, struct error *err)
{
    for (const char *const *target = mounts_stored; *target; target++) {
        autofree char *source = mounts_stored_source(spec, *target);
        if (!source)
            continue;
        int result = add(mounts, &(struct pool_env){0}, source, *target, true, err);
        if (result < 0)
            return result;
        struct mount_entry entry = mounts->entries[mounts->count - 1];
        memmove(mounts->entries + 1, mounts->entries, (mounts->count - 1) * sizeof entry);
        mounts->entries[0] = entry;
        if (!text_equal(entry.source, source))
            return error_set(err, ELOOP, "cannot mount %s: it is a symbolic link", source);
    }
    return 0;
}

/* They were resolved when they were allowed, so a difference means that a link was put there. */
static int check_session_mounts(const struct mounts *mounts, const struct spec *spec,
                                struct error *err)
{
    JSON_FOREACH (entry, spec->session_mounts) {
        autofree char *source = NULL;
        autofree char *target = NULL;
        mounts_parse(json_string(entry), &source, &target);
        autofree char *clean = paths_clean(target);
        if (!text_equal(mounts_find(mounts, clean)->source, source))
            return error_set(err, ELOOP, "cannot mount %s: it has become a symbolic link", source);
    }
    return 0;
}

static int add_workspace(struct mounts *mounts, const struct pool_env *pool_env,
                         const struct spec *spec, struct error *err)
{
    const char *folder = spec->workspace_folder;
    int result = add(mounts, pool_env, folder, GUEST_WORKSPACE, spec_writes_to_host(spec), err);
    if (result < 0)
        return result;
    struct mount_entry *entry = &mounts->entries[mounts->count - 1];
    entry->is_workspace = true;
    /* It was resolved when it was allowed. If it resolves differently now, a component was replaced
     * with a link. */
    if (!text_equal(entry->source, folder))
        return error_set(err, ELOOP, "cannot mount %s: it has become a symbolic link", folder);
    return 0;
}

int mounts_add_spec(struct mounts *mounts, const struct pool_env *pool_env, const struct spec *spec,
                    struct error *err)
{
    JSON_FOREACH (entry, spec->mounts) {
        autofree char *source = NULL;
        autofree char *target = NULL;
        mounts_parse(json_string(entry), &source, &target);
        int result = mounts_add(mounts, pool_env, source, target, err);
        if (result < 0)
            return result;
    }
    if (check_session_mounts(mounts, spec, err) < 0)
        return -ELOOP;
    int result = spec->workspace_folder ? add_workspace(mounts, pool_env, spec, err) : 0;
    return result < 0 ? result : add_storage(mounts, spec, err);
}

int mounts_arrange(struct mounts *out, const struct mounts *mounts, const struct spec *spec,
                   struct error *err)
{
    *out = *mounts;
    if (!spec_has_host_path(spec))
        return 0;
    out->count = 0;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount_entry *entry = &mounts->entries[i];
        bool is_covered = paths_within(entry->target, spec->workspace_path);
        if (is_covered && !text_equal(entry->source, entry->target))
            return error_set(
                err, EEXIST,
                "cannot mount %s at %s: that is in the workspace; give it another target",
                entry->source, entry->target);
        if (!is_covered && !entry->is_workspace)
            out->entries[out->count++] = *entry;
    }
    /* It goes last, since another mount may be above it. */
    struct mount_entry *workspace = &out->entries[out->count++];
    *workspace = *mounts_find(mounts, GUEST_WORKSPACE);
    workspace->target = workspace->source;
    return 0;
}

void mounts_free(struct mounts *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        free(mounts->entries[i].source);
        free(mounts->entries[i].target);
    }
    mounts->count = 0;
}
