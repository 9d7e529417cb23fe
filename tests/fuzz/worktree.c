/* A mounted folder that may be a linked worktree. The script, which protect.c describes, changes a
 * tree that holds the folder and the repositories. Its first line has only the folder's path.
 *
 * A repository is shown only if it is outside the folder and links back to it, so code cannot have
 * chosen it. Then the folder's .git is replaced, the other worktrees' HEADs are read-only, and the
 * folder's files cannot be reached through the repository. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "tests/fuzz/protect.h"

static struct scene {
    const char *folder;
    char *registration; /* that the first plan had */
    bool has_begun;
} scene;

/* Where a file of git's leads, after `prefix`. NULL if that does not exist. */
static char *follow(const char *folder, const char *name, const char *prefix)
{
    autoclose int root = open(folder, O_PATH | O_CLOEXEC);
    autofree char *text = beneath_read(root, name);
    const char *target = text ? text_after(text, prefix) : NULL;
    autofree char *path = target ? beneath_join(*target == '/' ? "" : folder, target) : NULL;
    return path ? fuzz_resolve_inside(path) : NULL;
}

static const char *replacement_of(const struct view_plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->replaced.count; i += 2)
        if (text_equal(plan->replaced.items[i], path))
            return plan->replaced.items[i + 1];
    return NULL;
}

static bool is_within_any(const struct strv *folders, const char *path)
{
    STRV_FOREACH (folder, folders)
        if (paths_within(path, folder))
            return true;
    return false;
}

/* The link back holds with another folder in its place, and so owes nothing to what code made. */
static void check_choice(const char *repository)
{
    HOLDS(scene.registration = follow(scene.folder, ".git", "gitdir: "));
    autofree char *own = beneath_join(scene.folder, ".git");
    autofree char *other = beneath_join(fuzz_folder(), "other");
    fuzz_put_file("other/.git", "", 0);
    HOLDS(renameat2(AT_FDCWD, other, AT_FDCWD, scene.folder, RENAME_EXCHANGE) == 0);
    autofree char *back = follow(scene.registration, "gitdir", "");
    HOLDS(renameat2(AT_FDCWD, other, AT_FDCWD, scene.folder, RENAME_EXCHANGE) == 0);
    autofree char *common = follow(scene.registration, "commondir", "");
    HOLDS(text_equal(back, own) && text_equal(common, repository));
    HOLDS(!paths_within(repository, scene.folder) && paths_within(scene.registration, repository));
}

static void check_other_worktrees(const struct view_plan *plan)
{
    autofree char *pattern = beneath_join(plan->repository, "worktrees/*/HEAD");
    glob_t heads = {0};
    glob(pattern, 0, NULL, &heads);
    for (size_t i = 0; i < heads.gl_pathc; i++) {
        autofree char *registration = beneath_parent(heads.gl_pathv[i]);
        autofree char *real = fuzz_resolve_inside(registration);
        autofree char *back = follow(registration, "gitdir", "");
        autofree char *common = follow(registration, "commondir", "");
        autofree char *head =
            mem_printf(VIEW_REPOSITORY "%s", heads.gl_pathv[i] + strlen(plan->repository));
        if (text_equal(real, registration) && common && back &&
            !paths_within(back, plan->repository) && !text_equal(real, scene.registration))
            HOLDS(is_within_any(&plan->read_only, head));
    }
    globfree(&heads);
}

static void check_plan(const struct view_plan *plan)
{
    bool is_first = !scene.has_begun;
    scene.has_begun = true;
    if (!plan->repository || !is_first)
        return;
    check_choice(plan->repository);
    check_other_worktrees(plan);
    autofree char *pointer = mem_printf("gitdir: " VIEW_REPOSITORY "%s\n",
                                        scene.registration + strlen(plan->repository));
    HOLDS(text_equal(replacement_of(plan, GUEST_WORKSPACE "/.git"), pointer));
    if (paths_within(scene.folder, plan->repository)) {
        autofree char *again =
            mem_printf(VIEW_REPOSITORY "%s", scene.folder + strlen(plan->repository));
        HOLDS(is_within_any(&plan->hidden, again));
    }
}

void fuzz_worktree(const char *data, size_t size)
{
    autofree char *first = mem_copy(data, strcspn(data, "\n"));
    autofree char *path = tree_path(first);
    autofree char *folder = beneath_join(tree_make(), path);
    HOLDS(file_make_folders(folder) == 0);
    scene = (struct scene){folder};
    protect_play(folder, check_plan, data + strlen(first), size - strlen(first));
    free(scene.registration);
}
