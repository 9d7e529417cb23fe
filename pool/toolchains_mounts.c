#include "pool/toolchains_mounts.h"

#include <dirent.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

#define LINKS_MAX 40

/* From the top of an installation. */
static const char *const credentials[] = {
    ".condarc",  ".env",         ".git-credentials",  ".netrc",       ".npmrc",
    ".pypirc",   "condarc",      "conf/settings.xml", "credentials",  "credentials.toml",
    "pip.conf",  "uv.toml",      "gradle.properties", "etc/npmrc",    "lib/node_modules/npm/npmrc",
    "etc/gemrc", "etc/pip.conf", "condarc.d",         "settings.xml",
};

/* Patterns for those of the environments in a conda installation, or in pyenv's `versions`. */
static const char *const nested_credentials[] = {
    "envs/*/.condarc", "envs/*/pip.conf", "envs/*/etc/npmrc", "*/pip.conf", "init.d/*.gradle*"};

/* Packages are installed here, and link to one another. */
static const char *const package_folders[] = {"/etc", "/gnu", "/nix", "/opt", "/snap"};

/* From a home folder. */
static const char *const shared_in_home[] = {"",        "/.local", "/.local/share", "/.config",
                                             "/.cache", "/.cargo", "/.m2",          "/.gradle"};

static const char *const shared_folders[] = {"/opt", "/home", "/srv", "/mnt", "/media",
                                             "/var", "/tmp",  "/run", "/etc", "/snap"};

bool toolchains_mounts_is_system(const char *path)
{
    return paths_within(path, "/usr") || paths_within(path, "/bin") || paths_within(path, "/sbin");
}

static char *real_home(void)
{
    autofree char *home = paths_home();
    char *real = realpath(home, NULL);
    return real ? real : TAKE(home);
}

static bool is_in_dot_folder(const char *real, const char *home)
{
    const char *rest = home ? text_after(real, home) : NULL;
    return rest && text_after(rest, "/.");
}

bool toolchains_mounts_is_never_workspace(const char *real)
{
    struct stat info;
    autofree char *home = real_home();
    autofree char *owners_home = stat(real, &info) == 0 ? paths_home_of(info.st_uid) : NULL;
    return toolchains_mounts_is_system(real) || is_in_dot_folder(real, home) ||
           is_in_dot_folder(real, owners_home);
}

/* Whether the folder is where people keep projects, to which other sandboxes may write. */
static bool may_be_project(const char *real)
{
    autofree char *home = real_home();
    autofree char *programs = mem_printf("%s/bin", home);
    bool other = toolchains_mounts_is_never_workspace(real) || paths_within(programs, real) ||
                 fnmatch("/home/*/.*", real, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    for (size_t i = 0; i < COUNT_OF(package_folders); i++)
        other |= paths_within(real, package_folders[i]);
    return !other;
}

static bool is_in_repository(const char *real)
{
    autofree char *git = mem_printf("%s/.git", real);
    autofree char *parent = paths_parent(real);
    return !text_equal(real, "/") && may_be_project(real) &&
           (file_exists(git) || is_in_repository(parent));
}

/* Code in another project could have made such a link, to have any folder shown. */
static bool leaves_project(const char *folder, const char *target)
{
    autofree char *real = realpath(folder, NULL);
    return real && target && may_be_project(real) && !paths_within(target, real);
}

/* Code could put a link where the mount point is to be made, as in a /tmp that is on disk. */
static bool has_writable_place(const struct mounts *mounts, const char *path)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->entries[i].writable && paths_within(path, mounts->entries[i].target))
            return true;
    return false;
}

/* Whether the path is in a folder that code can write to, or with `or_holds`, holds one. */
static bool meets_writable(const struct mounts *mounts, const char *real, bool or_holds)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount_entry *entry = &mounts->entries[i];
        if ((entry->writable || entry->is_workspace) &&
            (paths_within(real, entry->source) || (or_holds && paths_within(entry->source, real))))
            return true;
    }
    return false;
}

static bool passes_writable(const struct mounts *mounts, const char *path, int *links_left)
{
    for (const char *end = path; *end;) {
        const char *start = end;
        end = strchrnul(end + 1, '/');
        autofree char *parent = mem_printf("%.*s/", (int)(start - path), path);
        autofree char *step = mem_copy(path, (size_t)(end - path));
        autofree char *real = realpath(step, NULL);
        if (real && meets_writable(mounts, real, false))
            return true;
        char target[PATH_MAX] = {0};
        if (readlink(step, target, sizeof target - 1) < 0)
            continue;
        autofree char *next = mem_printf("%s%s", target[0] == '/' ? "" : parent, target);
        if (--*links_left < 0 || leaves_project(parent, real) ||
            passes_writable(mounts, next, links_left))
            return true;
    }
    return false;
}

bool toolchains_mounts_is_writable(const struct mounts *mounts, const char *path)
{
    autofree char *real = realpath(path, NULL);
    struct stat info;
    return has_writable_place(mounts, path) || passes_writable(mounts, path, &(int){LINKS_MAX}) ||
           (real && stat(real, &info) == 0 &&
            ((info.st_mode & S_IWOTH) || meets_writable(mounts, real, true)));
}

bool toolchains_mounts_is_shared(const struct toolchains_mounts *shown, const char *folder)
{
    autofree char *real = realpath(folder, NULL);
    if (!real)
        return false;
    autofree char *parent = paths_parent(real);
    bool shared = text_equal(parent, "/home") || text_equal(real, "/root");
    for (size_t i = 0; i < COUNT_OF(shared_folders); i++)
        shared |= paths_within(shared_folders[i], real);
    STRV_FOREACH (home, &shown->homes)
        for (size_t i = 0; i < COUNT_OF(shared_in_home); i++) {
            autofree char *path = mem_printf("%s%s", home, shared_in_home[i]);
            shared |= paths_within(path, real);
        }
    return shared;
}

static const char *add_except(struct toolchains_mounts *shown, const char *path,
                              const struct strv *hidden);

static const char *add_children(struct toolchains_mounts *shown, const char *path,
                                const struct strv *hidden)
{
    DIR *folder = opendir(path);
    if (!folder)
        return "it cannot be read";
    for (const struct dirent *entry; (entry = readdir(folder));) {
        autofree char *child = mem_printf("%s/%s", path, entry->d_name);
        autofree char *real = realpath(child, NULL);
        autofree char *real_folder = realpath(path, NULL);
        /* A link would be mounted as what it leads to, which could be a credential. */
        if (entry->d_name[0] != '.' && real && real_folder && entry->d_type != DT_LNK &&
            paths_within(real, real_folder))
            add_except(shown, child, hidden);
    }
    closedir(folder);
    return shown->mounts->count < MOUNTS_MAX ? NULL : "the sandbox has too many mounts";
}

static const char *add_except(struct toolchains_mounts *shown, const char *path,
                              const struct strv *hidden)
{
    if (strv_contains(hidden, path) || mounts_cover(shown->mounts, path))
        return NULL;
    STRV_FOREACH (secret, hidden)
        if (paths_within(secret, path))
            return add_children(shown, path, hidden);
    if (shown->mounts->count == MOUNTS_MAX)
        return "the sandbox has too many mounts";
    struct error err;
    return mounts_add(shown->mounts, shown->pool_env, path, path, &err) < 0
               ? "it overlaps a folder of sandboxd's own"
               : NULL;
}

static void add_matches(struct strv *paths, const char *folder, const char *pattern)
{
    autobuf struct buf whole = {0};
    for (const char *letter = folder; *letter; letter++)
        buf_printf(&whole, "%s%c", strchr("\\*?[", *letter) ? "\\" : "", *letter);
    buf_printf(&whole, "/%s", pattern);
    glob_t found = {0};
    if (glob(buf_text(&whole), 0, NULL, &found) == 0)
        strv_add_all(paths, (const char *const *)found.gl_pathv);
    globfree(&found);
}

static void find_credentials(struct strv *hidden, const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(credentials); i++)
        add_matches(hidden, folder, credentials[i]);
    for (size_t i = 0; i < COUNT_OF(nested_credentials); i++)
        add_matches(hidden, folder, nested_credentials[i]);
    /* `conda env config vars` keeps its values in conda-meta/state. The whole folder is hidden,
     * since it has more files than a sandbox has mounts. */
    autostrv struct strv states = {0};
    add_matches(&states, folder, "conda-meta/state");
    add_matches(&states, folder, "envs/*/conda-meta/state");
    STRV_FOREACH (state, &states) {
        autofree char *metadata = paths_parent(state);
        STRV_ADD(hidden, metadata);
    }
}

const char *toolchains_mounts_add(struct toolchains_mounts *shown, const char *path)
{
    autofree char *real = realpath(path, NULL);
    if (!real)
        return "it does not exist";
    if (toolchains_mounts_is_writable(shown->mounts, path))
        return "code can write there";
    if (toolchains_mounts_is_system(path) && toolchains_mounts_is_system(real))
        return NULL;
    if (toolchains_mounts_is_shared(shown, real))
        return "it holds more than a toolchain";
    if (is_in_repository(real))
        return "it is part of another project";
    const char *place = toolchains_mounts_is_system(path) ? real : path;
    autostrv struct strv hidden = {0};
    find_credentials(&hidden, place);
    return add_except(shown, place, &hidden);
}
