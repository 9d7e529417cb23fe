#include "pool/toolchains.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "pool/toolchains_mounts.h"

#define PATH_FOLDERS_MAX 128

/* A folder on PATH is for building if it has one of these. */
static const char *const programs[] = {
    "go",      "cargo",   "rustc", "node",  "npm",   "pnpm",   "yarn",   "bun",   "deno",
    "python3", "pyenv",   "uv",    "uvx",   "conda", "mamba",  "poetry", "java",  "mvn",
    "gradle",  "kotlinc", "sbt",   "ruby",  "php",   "dotnet", "zig",    "swift", "ghc",
    "julia",   "gcc",     "clang", "cmake", "ninja", "make",   "bazel",
};

/* What the shims of pyenv, and of the managers that are modelled on it, need from its root. */
static const char *const manager_parts[] = {"shims",   "bin",     "libexec", "versions",
                                            "version", "plugins", "pyenv.d", "rbenv.d"};

struct search {
    const struct json *user;
    const char *home;
    struct toolchains_mounts shown;
    struct strv path;
    struct strv programs; /* the names that have been found */
    struct json *env;
    struct json *found;
};

static bool has(const char *folder, const char *name)
{
    autofree char *path = mem_printf("%s/%s", folder, name);
    return file_exists(path);
}

static bool has_program(const char *folder, const char *name)
{
    autofree char *path = mem_printf("%s/%s", folder, name);
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

static bool is_named(const char *path, const char *name)
{
    return text_equal(strrchr(path, '/') + 1, name);
}

static bool show_in(struct search *search, const char *folder, const char *name)
{
    autofree char *path = mem_printf("%s/%s", folder, name);
    return !toolchains_mounts_add(&search->shown, path);
}

/* The folder that the user's variable names, or else `usual` in their home folder. */
static char *user_folder(const struct search *search, const char *variable, const char *usual)
{
    const char *named = json_get_string(search->user, variable);
    char *clean = named && named[0] == '/' ? paths_clean(named) : NULL;
    return clean ? clean : mem_printf("%s/%s", search->home, usual);
}

static void pass_variable(struct search *search, const char *name)
{
    if (json_get_string(search->user, name))
        json_set_string(search->env, name, json_get_string(search->user, name));
}

static void show_rustup(struct search *search)
{
    autofree char *home = user_folder(search, "RUSTUP_HOME", ".rustup");
    if (show_in(search, home, "toolchains") && show_in(search, home, "settings.toml")) {
        show_in(search, home, "update-hashes"); /* rustup fails if it cannot make this */
        json_set_string(search->env, "RUSTUP_HOME", home);
        pass_variable(search, "RUSTUP_TOOLCHAIN");
    }
}

static void show_uv_pythons(struct search *search)
{
    autofree char *data = user_folder(search, "XDG_DATA_HOME", ".local/share");
    autofree char *pythons =
        json_get(search->user, "UV_PYTHON_INSTALL_DIR")
            ? user_folder(search, "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python")
            : mem_printf("%s/uv/python", data);
    if (!toolchains_mounts_add(&search->shown, pythons))
        json_set_string(search->env, "UV_PYTHON_INSTALL_DIR", pythons);
}

static void show_manager(struct search *search, const char *root)
{
    for (size_t i = 0; i < COUNT_OF(manager_parts); i++)
        show_in(search, root, manager_parts[i]);
    if (has(root, "shims/python3")) {
        json_set_string(search->env, "PYENV_ROOT", root);
        pass_variable(search, "PYENV_VERSION");
    }
}

/* A repository with a bin and a lib is somebody's project, and the rest of it stays out. */
static bool is_installation(const struct search *search, const char *prefix)
{
    return (has(prefix, "lib") || has(prefix, "libexec") || has(prefix, "pkg/tool")) &&
           !has(prefix, ".git") && !toolchains_mounts_is_shared(&search->shown, prefix);
}

/* Shows a folder of programs, with what they need around it. Returns NULL, or why it cannot. */
static const char *show_folder(struct search *search, const char *folder)
{
    autofree char *prefix = paths_parent(folder);
    const char *problem = NULL;
    if (toolchains_mounts_is_writable(search->shown.mounts, folder))
        return "code can write there";
    if (has(prefix, "shims") && has(prefix, "versions") &&
        !toolchains_mounts_is_shared(&search->shown, prefix))
        show_manager(search, prefix);
    else if ((is_named(folder, "bin") || is_named(folder, "condabin")) &&
             is_installation(search, prefix))
        problem = toolchains_mounts_add(&search->shown, prefix);
    return problem ? problem : toolchains_mounts_add(&search->shown, folder);
}

static void add_to_path(struct search *search, const char *folder)
{
    if (!strv_contains(&search->path, folder))
        STRV_ADD(&search->path, folder);
}

/* Shows the installation that a link leads into. Returns its folder of programs, or NULL. */
static char *show_link_target(struct search *search, const char *program)
{
    autofree char *real = realpath(program, NULL);
    if (!real || toolchains_mounts_is_writable(search->shown.mounts, program))
        return NULL;
    autofree char *folder = paths_parent(real);
    autofree char *prefix = paths_parent(folder);
    bool shown = toolchains_mounts_is_system(real) || mounts_cover(search->shown.mounts, real) ||
                 (is_installation(search, prefix) && !show_folder(search, folder));
    return shown ? TAKE(folder) : NULL;
}

/* ~/bin and ~/.local/bin also hold the user's own scripts, so programs are shown one by one. */
static bool show_alone(struct search *search, const char *folder, const char *name)
{
    autofree char *program = mem_printf("%s/%s", folder, name);
    autofree char *installed = show_link_target(search, program);
    if (installed && has(installed, name) && !toolchains_mounts_is_system(installed))
        add_to_path(search, installed);
    else if (show_in(search, folder, name))
        add_to_path(search, folder);
    else
        return false;
    return true;
}

static void report(struct search *search, const char *what, const char *detail)
{
    autofree char *line = mem_printf("%s: %s", what, detail);
    json_append(search->found, json_new_string(line));
}

static void add_programs(struct search *search, const char *folder, bool alone)
{
    autostrv struct strv names = {0};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        const char *name = programs[i];
        autofree char *program = mem_printf("%s/%s", folder, name);
        if (strv_contains(&search->programs, name) || !has_program(folder, name) ||
            (alone && !show_alone(search, folder, name)))
            continue;
        if (!alone)
            free(show_link_target(search, program));
        STRV_ADD(&names, name);
    }
    strv_extend(&search->programs, &names);
    autofree char *list = strv_join(&names, ", ");
    if (names.count)
        report(search, folder, list);
}

static bool is_personal(const struct search *search, const char *folder)
{
    autofree char *prefix = paths_parent(folder);
    return is_named(folder, "bin") && !is_named(prefix, ".cargo") && !text_equal(prefix, "/") &&
           !text_equal(prefix, "/opt") && toolchains_mounts_is_shared(&search->shown, prefix);
}

static bool is_for_building(const struct search *search, const char *folder)
{
    bool builds = toolchains_mounts_is_system(folder) || paths_within(folder, "/opt") ||
                  fnmatch("*/go/bin", folder, 0) == 0 || mounts_cover(search->shown.mounts, folder);
    for (size_t i = 0; !builds && i < COUNT_OF(programs); i++)
        builds = has_program(folder, programs[i]);
    return builds;
}

static void consider(struct search *search, const char *entry)
{
    autofree char *folder = entry[0] == '/' ? paths_clean(entry) : NULL;
    if (!folder || !file_exists(folder) || strv_contains(&search->path, folder) ||
        !is_for_building(search, folder))
        return;
    bool alone = is_personal(search, folder);
    const char *problem = alone ? NULL : show_folder(search, folder);
    if (problem) {
        autofree char *words = mem_printf("left out, since %s", problem);
        report(search, folder, words);
        return;
    }
    if (!alone)
        add_to_path(search, folder);
    if (has(folder, "rustup"))
        show_rustup(search);
    add_programs(search, folder, alone);
}

static void show_java_home(struct search *search)
{
    const char *named = json_get_string(search->user, "JAVA_HOME");
    autofree char *home = named && named[0] == '/' ? paths_clean(named) : NULL;
    if (home && has(home, "bin/java") && !toolchains_mounts_add(&search->shown, home))
        json_set_string(search->env, "JAVA_HOME", home);
}

static void add_home(struct strv *homes, const char *home)
{
    autofree char *real = home && home[0] == '/' ? realpath(home, NULL) : NULL;
    if (real)
        STRV_ADD(homes, real);
}

void toolchains_find(const struct json *user, const struct pool_env *pool_env,
                     struct mounts *mounts, struct json *setup)
{
    autofree char *daemons_home = paths_home();
    const char *home = json_get_string(user, "HOME");
    struct search search = {
        .user = user,
        .home = home && home[0] == '/' ? home : daemons_home,
        .shown = {pool_env, mounts},
        .env = json_set(setup, "env", json_new_object()),
        .found = json_set(setup, "found", json_new_array()),
    };
    add_home(&search.shown.homes, search.home);
    add_home(&search.shown.homes, daemons_home);

    autostrv struct strv entries = {0};
    if (json_get_string(user, "PATH"))
        strv_split(&entries, json_get_string(user, "PATH"), ":");
    for (size_t i = 0; i < entries.count && i < PATH_FOLDERS_MAX; i++)
        consider(&search, entries.items[i]);
    if (strv_contains(&search.programs, "uv"))
        show_uv_pythons(&search);
    show_java_home(&search);

    struct json *path = json_set(setup, "path", json_new_array());
    STRV_FOREACH (folder, &search.path)
        json_append(path, json_new_string(folder));
    strv_free(&search.path);
    strv_free(&search.programs);
    strv_free(&search.shown.homes);
}

/* A root daemon's sandboxes run as nobody. */
static bool sandbox_can_run(const char *program)
{
    struct stat info;
    return access(program, X_OK) == 0 && stat(program, &info) == 0 &&
           (geteuid() != 0 || (info.st_mode & S_IXOTH));
}

char *toolchains_venv_base(const char *project, const struct mounts *mounts)
{
    /* Code can change this link, so it only chooses among interpreters that code cannot change. */
    autofree char *link = mem_printf("%s/.venv/bin/python", project);
    autofree char *real = realpath(link, NULL);
    if (!real ||
        (fnmatch("*/bin/python3.9", real, 0) && fnmatch("*/bin/python3.[1-9][0-9]", real, 0)))
        return NULL;
    autofree char *bin = paths_parent(real);
    autofree char *prefix = paths_parent(bin);
    autofree char *library = mem_printf("%s/lib%s/os.py", prefix, strrchr(real, '/'));
    bool shown =
        toolchains_mounts_is_system(real) ||
        (mounts_cover(mounts, real) && mounts_cover(mounts, library) && file_exists(library));
    bool fixed = toolchains_mounts_is_never_workspace(real) &&
                 !toolchains_mounts_is_writable(mounts, prefix);
    return shown && fixed && sandbox_can_run(real) && !has(prefix, "pyvenv.cfg") ? TAKE(real)
                                                                                 : NULL;
}
