#include "history/undo_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "db/audit_format.h"
#include "db/audit_undo.h"
#include "folder/beneath.h"

struct loader {
    struct undo_plan *plan;
    const char *folder;
    struct buf runs; /* of int64_t */
    size_t capacity;
    bool overlapped;
};

static int add_run(void *context, sqlite3_stmt *row)
{
    struct loader *loader = context;
    int64_t id = sqlite3_column_int64(row, 0);
    buf_add(&loader->runs, &id, sizeof id);
    return 0;
}

static struct undo_step *add_step(struct loader *loader, const struct change *change)
{
    struct undo_plan *plan = loader->plan;
    if (!plan->steps || plan->count == loader->capacity) {
        loader->capacity = 2 * loader->capacity + 16;
        plan->steps = mem_resize(plan->steps, loader->capacity, sizeof *plan->steps);
    }
    plan->steps[plan->count] = (struct undo_step){
        .path = mem_strdup(change->path), .before = change->before, .is_own = change->made_by != 0};
    return &plan->steps[plan->count++];
}

/* Whether undoing both `step` and `next` would also undo somebody's edit between them. Runs that
 * overlapped repeat each other's changes. */
static bool skips_an_edit(const struct undo_step *step, const struct change *next)
{
    return !file_version_equal(&next->before, &step->after) &&
           !file_version_equal(&next->before, &step->before) &&
           !(audit_scope_is_shared(next->scope) && file_version_equal(&next->after, &step->after));
}

static void extend_plan(struct loader *loader, const struct change *change)
{
    struct undo_plan *plan = loader->plan;
    struct undo_step *step = plan->count ? &plan->steps[plan->count - 1] : NULL;
    if (!step || !text_equal(step->path, change->path))
        step = add_step(loader, change);
    else if (skips_an_edit(step, change))
        mem_replace(&step->doubt, "something else changed it between the runs");
    if (text_equal(change->scope, SCOPE_RECOVERED))
        mem_replace(&step->doubt, "the change was found after a crash, and may not be the run's");
    if (text_equal(change->scope, SCOPE_BACKGROUND))
        mem_replace(&step->doubt, "it changed between calls, while a background process was "
                                  "running, so the change may be the user's");
    loader->overlapped |= audit_scope_is_shared(change->scope);
    step->after = change->after;
    step->was_moved_in |= change->moved_in != NULL;
    if (change->moved_in)
        STRV_ADD(&plan->moved_in, change->moved_in);
}

/* Not if the runs made the path, or its folder, before they deleted the cache. */
static void note_lost_cache(struct undo_plan *plan, const char *path)
{
    autofree char *folder = beneath_parent(path);
    const struct undo_step *parent = undo_plan_find(plan, folder);
    struct strv *lost = &plan->lost_caches;
    if (!undo_plan_find(plan, path) && (!parent || S_ISDIR(parent->before.mode)) &&
        !(lost->count && text_equal(lost->items[lost->count - 1], path)))
        STRV_ADD(lost, path);
}

/* They come by path. Of a cache's deletion, only what took its place can be undone. */
static int add_change(void *context, const struct change *change)
{
    struct loader *loader = context;
    if (!text_equal(change->folder, loader->folder))
        return 0;
    struct change undoable = *change;
    if (audit_changes_loses_cache(change)) {
        note_lost_cache(loader->plan, change->path);
        undoable.before = (struct file_version){0};
    }
    if (undoable.before.mode || undoable.after.mode)
        extend_plan(loader, &undoable);
    return 0;
}

static int doubt_shared(void *plan, sqlite3_stmt *row)
{
    struct undo_step *step = undo_plan_find(plan, database_text(row, 0));
    if (step && !step->doubt)
        step->doubt = mem_printf("run %s went on at the same time, and may have made the change",
                                 database_text(row, 1));
    return 0;
}

static int compare_steps(const void *a, const void *b)
{
    return strcmp(((const struct undo_step *)a)->path, ((const struct undo_step *)b)->path);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int read_steps(struct loader *loader, sqlite3 *db, struct error *err)
{
    const int64_t *runs = (const void *)buf_text(&loader->runs);
    size_t count = loader->runs.length / sizeof *runs;
    int result = count ? audit_changes_each(db, runs, count, add_change, loader, err) : 0;
    if (result < 0 || !loader->plan->count)
        return result;
    qsort(loader->plan->steps, loader->plan->count, sizeof(struct undo_step), compare_steps);
    struct strv *moved_in = &loader->plan->moved_in;
    if (moved_in->count)
        qsort((void *)moved_in->items, moved_in->count, sizeof *moved_in->items, compare_texts);
    if (!loader->overlapped)
        return 0;
    autojson struct json *ids = json_new_array();
    for (size_t i = 0; i < count; i++)
        json_append(ids, json_new_int(runs[i]));
    autofree char *list = json_text(ids);
    return audit_undo_shared(db, loader->folder, list, doubt_shared, loader->plan, err);
}

static int select_runs(struct loader *loader, sqlite3 *db, const struct json *request,
                       struct error *err)
{
    const struct json *named = json_get(request, "runs");
    autofree char *runs = named ? json_text(named) : NULL;
    struct undo_filter filter = {
        .runs = runs,
        .session = json_get_int(request, "session", 0),
        .since = json_get_string(request, "since"),
        .uid = json_get_int(request, "uid", -1),
        .profile = json_get_string(request, "profile"),
        .kept = json_get_string(request, "kept"),
    };
    int result = audit_undo_select(db, &filter, add_run, loader, err);
    if (result == 0 && named && !loader->runs.length)
        return error_set(err, ENOENT, "this workspace has no run %" PRId64,
                         json_int(json_first(named), 0));
    return result;
}

int undo_plan_load(struct undo_plan *plan, const struct json *request, struct error *err)
{
    autofree char *path = mem_printf("%s/" AUDIT_FILE, json_get_string(request, "state"));
    struct loader loader = {plan, json_get_string(request, "folder")};
    sqlite3 *db = NULL;
    int result = database_open(path, &audit_format, DATABASE_READ, &db, err);
    if (result == 0 && (result = select_runs(&loader, db, request, err)) == 0)
        result = read_steps(&loader, db, err);
    sqlite3_close(db);
    buf_free(&loader.runs);
    return result;
}

void undo_plan_free(struct undo_plan *plan)
{
    UNDO_PLAN_EACH (step, plan) {
        free(step->path);
        free(step->doubt);
        free(step->reason);
    }
    free(plan->steps);
    strv_free(&plan->moved_in);
    strv_free(&plan->lost_caches);
}

struct undo_step *undo_plan_find(const struct undo_plan *plan, const char *path)
{
    struct undo_step key = {.path = (char *)path};
    return plan->count ? bsearch(&key, plan->steps, plan->count, sizeof key, compare_steps) : NULL;
}

struct undo_step *undo_plan_parent(const struct undo_plan *plan, const struct undo_step *step)
{
    autofree char *folder = beneath_parent(step->path);
    return undo_plan_find(plan, folder);
}

struct undo_plan undo_plan_beneath(const struct undo_plan *plan, const struct undo_step *step)
{
    autofree char *prefix = mem_printf("%s/", step->path);
    size_t first = (size_t)(step - plan->steps);
    while (first < plan->count && strcmp(plan->steps[first].path, prefix) < 0)
        first++;
    size_t end = first;
    while (end < plan->count && text_after(plan->steps[end].path, prefix))
        end++;
    return (struct undo_plan){plan->steps + first, end - first};
}

bool undo_plan_moved_in(const struct undo_plan *plan, const char *identity)
{
    const struct strv *all = &plan->moved_in;
    return all->count && bsearch((const void *)&identity, (const void *)all->items, all->count,
                                 sizeof *all->items, compare_texts);
}

void undo_plan_mark(struct undo_step *step, enum step_state state, const char *reason)
{
    step->state = state;
    mem_replace(&step->reason, reason);
}
