#include "folder/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "folder/git.h"

#define LINKS_MAX  40
#define GLOB_FLAGS (FNM_PATHNAME | FNM_CASEFOLD) /* some file systems ignore case */

/* Where the end of `path` that `glob` matches starts, or NULL. */
static const char *match_end(const char *glob, const char *path)
{
    for (const char *at = path; at; at = beneath_rest(at))
        if (fnmatch(glob, at, GLOB_FLAGS) == 0)
            return at;
    return NULL;
}

static bool matches(const struct json *globs, int root, const char *path)
{
    JSON_FOREACH (item, globs) {
        const char *in_repository = text_after(json_string(item), ".git/");
        const char *end = match_end(in_repository ? in_repository : json_string(item), path);
        if (!end)
            continue;
        autofree char *parent = mem_copy(path, end > path ? (size_t)(end - path - 1) : 0);
        if (!in_repository || git_is_repository(root, parent))
            return true;
    }
    return false;
}

static bool matches_name(const struct json *globs, const char *name)
{
    JSON_FOREACH (item, globs)
        if (fnmatch(beneath_name(json_string(item)), name, GLOB_FLAGS) == 0)
            return true;
    return false;
}

bool survey_is_candidate(const struct survey_rules *rules, const char *path)
{
    const char *name = beneath_name(path);
    return text_equal(name, "gitdir") || matches_name(rules->protect, name) ||
           matches_name(rules->hide, name);
}

/* Follows `path` from the folder `from` as the host would, and adds each link on the way, and the
 * end, where they are inside the mounted folder. Returns the end, if it was added. */
static const char *add_target(struct survey *survey, struct strv *paths,
                              const struct survey_rules *rules, const char *from, const char *path)
{
    autofree char *prefix = mem_printf("%s/", rules->folder);
    autofree char *rest = text_after(path, "~/") ? paths_absolute(path)
                          : *path == '/'         ? mem_strdup(path)
                                                 : beneath_join(from, path);
    autofree char *at = mem_strdup(*rest == '/' ? "" : rules->folder);
    for (unsigned links = 0; *rest && links < LINKS_MAX;) {
        size_t length = strcspn(rest, "/");
        autofree char *name = mem_copy(rest, length);
        autofree char *after = mem_strdup(rest + length + (rest[length] == '/'));
        autofree char *next = text_equal(name, "..")            ? beneath_parent(at)
                              : !*name || text_equal(name, ".") ? mem_strdup(at)
                                                                : mem_printf("%s/%s", at, name);
        const char *inside = text_after(next, prefix);
        autofree char *target = inside ? beneath_read_link(rules->root, inside) : NULL;
        free(rest);
        rest = target ? beneath_join(target, after) : TAKE(after);
        if (target) {
            STRV_ADD(paths, inside);
            links++;
        }
        if (!target || *target == '/')
            mem_replace(&at, target ? "" : next);
    }
    const char *end = text_after(at, prefix);
    if (!end)
        return NULL;
    bool exists = beneath_has(rules->root, end, "");
    STRV_ADD(exists ? paths : &survey->missing, end);
    return exists ? paths->items[paths->count - 1] : NULL;
}

/* Hooks are often links to scripts in the work tree. */
static void add_linked_hooks(struct survey *survey, const struct survey_rules *rules,
                             const char *hooks)
{
    DIR *listing = hooks ? beneath_list(rules->root, hooks) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = beneath_next(listing));)
        if ((entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) &&
            fnmatch("*.sample", entry->d_name, 0) != 0)
            add_target(survey, &survey->named, rules, hooks, entry->d_name);
    closedir(listing);
}

void survey_add_config(struct survey *survey, const struct survey_rules *rules, const char *text,
                       const char *repository, const char *work_tree)
{
    autostrv struct strv hooks = {0};
    autostrv struct strv includes = {0};
    strv_extend(&hooks, &survey->global_hooks);
    git_config_paths(text, &hooks, &includes);
    for (size_t i = 0; i < includes.count && i < GIT_INCLUDES_MAX; i++) {
        const char *file = add_target(survey, &survey->named, rules, repository, includes.items[i]);
        autofree char *more = file ? beneath_read(rules->root, file) : NULL;
        if (!more)
            continue;
        autostrv struct strv nested = {0};
        autofree char *parent = beneath_parent(file);
        git_config_paths(more, &hooks, &nested);
        STRV_FOREACH (path, &nested)
            if (strchr("/~", *path))
                STRV_ADD(&includes, path);
            else
                strv_printf(&includes, "%s/%s/%s", rules->folder, parent, path);
    }
    STRV_FOREACH (path, &hooks)
        add_linked_hooks(survey, rules, add_target(survey, &survey->named, rules, work_tree, path));
}

/* Where git runs a repository's hooks. A submodule's config names the place. */
static char *find_work_tree(const char *config, const char *repository)
{
    autofree char *named = git_config_work_tree(config);
    if (named && *named != '/')
        return beneath_join(repository, named);
    return text_equal(beneath_name(repository), ".git") ? beneath_parent(repository)
                                                        : mem_strdup(repository);
}

static void add_protected(struct survey *survey, const struct survey_rules *rules, const char *path,
                          bool is_link)
{
    const char *name = beneath_name(path);
    autofree char *parent = beneath_parent(path);
    STRV_ADD(&survey->protected, path);
    const char *real = is_link ? add_target(survey, &survey->named, rules, parent, name) : path;
    if (text_equal(name, "hooks"))
        add_linked_hooks(survey, rules, real);
    bool is_config = real && text_is_among(name, " config config.worktree ");
    autofree char *text = is_config ? beneath_read(rules->root, real) : NULL;
    autofree char *work_tree = text ? find_work_tree(text, parent) : NULL;
    if (text)
        survey_add_config(survey, rules, text, parent, work_tree);
}

static void add_worktree(struct survey *survey, const struct survey_rules *rules, const char *path)
{
    autofree char *registration = beneath_parent(path);
    autofree char *worktrees = beneath_parent(registration);
    if (!text_equal(beneath_name(worktrees), "worktrees") ||
        !git_is_repository(rules->root, registration))
        return;
    autofree char *link = beneath_read(rules->root, path);
    if (!link)
        return;
    autofree char *absolute =
        *link == '/' ? mem_strdup(link) : mem_printf("%s/%s/%s", rules->folder, registration, link);
    /* One that code made has a path of the sandbox's, and stays the code's to change. */
    autofree char *real = realpath(absolute, NULL);
    if (real && (*link == '/' || !paths_within(real, rules->folder)))
        STRV_ADD(&survey->worktrees, registration);
    if (real && paths_within(real, rules->folder) && json_length(rules->protect)) {
        /* A relative core.hooksPath names a folder in each worktree. */
        autofree char *repository = beneath_parent(worktrees);
        autofree char *config = beneath_join(repository, "config");
        autofree char *text = beneath_read(rules->root, config);
        autofree char *work_tree = beneath_parent(real + strlen(rules->folder));
        if (text)
            survey_add_config(survey, rules, text, repository, work_tree + (*work_tree == '/'));
    }
}

/* Code could remove a folder's permissions to hide its contents from the survey, and restore them
 * during its next call. */
static bool unlock_parents(int root, const char *path, struct stat *info)
{
    if (!beneath_has(root, "", ""))
        beneath_unlock(root);
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        autofree char *parent = mem_copy(path, (size_t)(slash - path));
        autoclose int folder = beneath_open(root, parent, O_PATH | O_DIRECTORY);
        if (!beneath_has(folder, "", ""))
            beneath_unlock(folder);
    }
    return beneath_stat(root, path, info);
}

void survey_start(struct survey *survey, const struct survey_rules *rules)
{
    survey_free(survey);
    if (rules->global_configs)
        git_global_hooks(rules->global_configs, &survey->global_hooks);
}

bool survey_add(struct survey *survey, const struct survey_rules *rules, const char *path)
{
    struct stat info;
    if (!beneath_stat(rules->root, path, &info) &&
        (errno != EACCES || !unlock_parents(rules->root, path, &info)))
        return errno == EACCES;
    const char *name = beneath_name(path);
    if (matches(rules->hide, rules->root, path))
        add_target(survey, &survey->hidden, rules, "", path);
    if (matches(rules->protect, rules->root, path))
        add_protected(survey, rules, path, S_ISLNK(info.st_mode));
    if (text_equal(name, "gitdir"))
        add_worktree(survey, rules, path);
    return true;
}

void survey_free(struct survey *survey)
{
    strv_free(&survey->protected);
    strv_free(&survey->named);
    strv_free(&survey->missing);
    strv_free(&survey->global_hooks);
    strv_free(&survey->hidden);
    strv_free(&survey->worktrees);
}
