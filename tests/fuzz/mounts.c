/* The two ways to carry out a plan: the mounter, and the mounts that an engine starts with. Nothing
 * is mounted (see mount_table.h). The script makes a folder with the lines of tree.h, and then has:
 *
 *   R, H   the plan gets this path as read-only, or as hidden
 *   T      it gets this file as replaced, with the rest as the text
 *   G      the folder is shown as a repository too, which the later paths are in
 *   A      the mounter runs; it also does at the end
 *
 * Unless the plan is refused, code cannot change, read or move what it should not. It sees all else
 * as before. A second run of the mounter adds nothing, and the folder itself never changes. */
#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "folder/launch_mounts.h"
#include "tests/fuzz/mount_table.h"
#include "tests/fuzz/tree.h"

struct scene {
    const char *folder;
    struct view_plan plan;
};

/* Whether every `step`th text has `path` or a folder above it. */
static bool is_covered(const struct strv *texts, size_t step, const char *path)
{
    for (size_t i = 0; i < texts->count; i += step)
        if (paths_within(path, texts->items[i]))
            return true;
    return false;
}

static bool reads_as_planned(const struct view_plan *plan, const char *path, const char *file)
{
    autobuf struct buf text = {0};
    HOLDS(file_read(file, MIB, &text) == 0);
    for (size_t i = 0; i < plan->replaced.count; i += 2)
        if (text_equal(plan->replaced.items[i], path))
            return text_equal(plan->replaced.items[i + 1], buf_text(&text));
    return false;
}

static void check_parents(const char *top, const char *path)
{
    autofree char *parent = mem_strdup(path);
    for (char *slash; (slash = strrchr(parent, '/')) > parent + strlen(top);) {
        *slash = '\0';
        struct sight sight = mount_table_look(parent);
        HOLDS(sight.is_pinned || sight.is_read_only);
    }
}

/* `file` is what `path` would show if there were no plan. */
static void check_path(const struct view_plan *plan, const char *top, const char *path,
                       const FTSENT *file)
{
    struct sight sight = mount_table_look(path);
    bool is_own = text_equal(sight.file, file->fts_path);
    bool is_read_only = is_covered(&plan->read_only, 1, path);
    struct stat info;
    if (is_covered(&plan->hidden, 1, path)) {
        if (!sight.file || (is_own && file->fts_info == FTS_SL)) /* its target is what counts */
            return;
        HOLDS(!is_own && stat(sight.file, &info) == 0 && !(info.st_mode & ALLPERMS));
    } else if (is_covered(&plan->replaced, 2, path)) {
        HOLDS(sight.file && !is_own && reads_as_planned(plan, path, sight.file));
    } else {
        HOLDS(is_own && sight.is_read_only == (is_read_only || !plan->writable));
        if (!is_read_only)
            return;
    }
    HOLDS(sight.is_read_only);
    check_parents(paths_within(top, "/tmp") ? "/tmp" : top, path);
}

static void check_folder(const struct scene *scene, const char *top)
{
    autofree char *folder = mem_strdup(scene->folder);
    FTS *tree = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *file; (file = fts_read(tree));) {
        autofree char *path = mem_printf("%s%s", top, file->fts_path + strlen(folder));
        check_path(&scene->plan, top, path, file);
    }
    fts_close(tree);
    if (paths_within(top, "/tmp"))
        check_parents("/tmp", top);
}

static void check_sandbox(const struct scene *scene)
{
    check_folder(scene, scene->plan.workspace);
    if (scene->plan.repository)
        check_folder(scene, scene->plan.repository_inside);
}

static void start_sandbox(const struct scene *scene)
{
    autofree char *tmp = beneath_join(fuzz_folder(), "tmp");
    autofree char *own = beneath_join(fuzz_folder(), "private");
    HOLDS(mkdir(tmp, 0755) == 0 && mkdir(own, 0755) == 0);
    mount_table_open();
    mount_table_bind(tmp, "/tmp", false);
    mount_table_bind(own, GUEST_PRIVATE, false);
    mount_table_bind(scene->folder, scene->plan.workspace, !scene->plan.writable);
}

static void run_mounter(const struct scene *scene)
{
    struct error err;
    if (!view_plan_is_empty(&scene->plan) && mount_table_run_mounter(&scene->plan, &err) < 0)
        return;
    check_sandbox(scene);
    size_t count = mount_table_count();
    if (!view_plan_is_empty(&scene->plan) && mount_table_run_mounter(&scene->plan, &err) == 0)
        HOLDS(mount_table_count() == count);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* An engine mounts a folder before what it holds. */
static void run_engine(const struct scene *scene)
{
    struct error err;
    autojson struct json *mounts = launch_mounts_new(&scene->plan, scene->folder, &err);
    autostrv struct strv targets = {0};
    if (!mounts)
        return;
    JSON_FOREACH (mount, mounts)
        STRV_ADD(&targets, json_key(mount));
    if (targets.count)
        qsort(targets.items, targets.count, sizeof *targets.items, by_text);
    STRV_FOREACH (target, &targets) {
        const struct json *mount = json_get(mounts, target);
        mount_table_bind(json_get_string(mount, "source"), target,
                         !json_true(json_get(mount, "writable")));
    }
    check_sandbox(scene);
    HOLDS(!launch_mounts_find_lost(mounts));
}

static void add_to_plan(struct scene *scene, const char *line)
{
    struct view_plan *plan = &scene->plan;
    autofree char *name = tree_path(line + 1);
    autofree char *path =
        beneath_join(plan->repository ? plan->repository_inside : plan->workspace, name);
    autofree char *file = beneath_join(scene->folder, name);
    const char *text = strchr(line, ' ');
    struct stat info;
    if (*line == 'R' && *name)
        STRV_ADD(&plan->read_only, path);
    else if (*line == 'H' && *name)
        STRV_ADD(&plan->hidden, path);
    else if (*line == 'T' && text && lstat(file, &info) == 0 && !S_ISDIR(info.st_mode))
        STRV_ADD(&plan->replaced, path, text);
    else if (*line == 'G')
        plan->repository = scene->folder;
}

/* The first byte chooses: an engine, a read-only folder, and where the two are shown. */
void fuzz_mounts(const char *data, size_t size)
{
    static const char *const places[][2] = {{GUEST_WORKSPACE, VIEW_REPOSITORY},
                                            {GUEST_WORKSPACE, VIEW_REPOSITORY},
                                            {"/home/a/work", "/home/a/main/.git"},
                                            {"/tmp/a/b/work", "/tmp/c/main/.git"}};
    const char *const *place = places[*data & 3];
    bool has_engine = place == places[0];
    struct scene scene = {tree_make(), {place[0], NULL, place[1], .writable = !(*data & 4)}};
    autobuf struct buf script = {0};
    buf_add(&script, data, size);
    free(fuzz_next_line(&script));
    fuzz_put_file("state/a", "", 0);
    start_sandbox(&scene);
    autofree char *before = NULL;
    for (size_t steps = 0; steps < TREE_STEPS_MAX; steps++) {
        autofree char *line = fuzz_next_line(&script);
        if (!line || !*line || (!before && tree_change(line)))
            continue;
        before = before ? before : tree_describe();
        add_to_plan(&scene, line);
        if (*line == 'A' && !has_engine)
            run_mounter(&scene);
    }
    (has_engine ? run_engine : run_mounter)(&scene);
    autofree char *after = tree_describe();
    HOLDS(!before || text_equal(before, after));
    tree_check_outside();
    mount_table_close();
    view_plan_free(&scene.plan);
}
