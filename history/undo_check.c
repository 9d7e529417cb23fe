#include "history/undo_check.h"

#include <errno.h>
#include <string.h>

#include "folder/beneath.h"
#include "history/arrivals.h"
#include "history/restore.h"
#include "history/undo_caches.h"

static bool lacks_content(const struct file_version *version)
{
    return version->mode && !S_ISDIR(version->mode) && !*version->hash;
}

static bool is_restored(const struct file_version *now, struct file_version before)
{
    if (file_version_equal(now, &before))
        return true;
    before.mode = restore_mode(before.mode);
    return file_version_equal(now, &before);
}

static bool can_restore(struct undo_step *step, struct store *store)
{
    struct error err = {"history could not store its earlier content (see history.max_file)"};
    if (!lacks_content(&step->before)) {
        if (!*step->before.hash || step->source)
            return true;
        autoclose int content = store_read(store, step->before.hash, &err);
        if (content >= 0)
            return true;
        if (content == -ENOENT)
            error_set(&err, ENOENT, "its earlier content has been dropped from history");
    }
    undo_plan_mark(step, STEP_FAILED, err.text);
    return false;
}

/* What an undo replaces or deletes must be in history, even with --force. */
static void check_overwrite(struct undo_step *step, const struct file_version *now,
                            struct store *store)
{
    if (!*now->hash)
        return;
    autoclose int content = store_read(store, now->hash, NULL);
    if (content < 0)
        undo_plan_mark(step, STEP_FAILED,
                       "history could not store what is in its place now; move that away");
}

static bool is_planned(const struct undo_step *step)
{
    return step->state == STEP_PENDING || step->state == STEP_CONFLICT;
}

static bool will_have_parent(const struct undo_plan *plan, int root, const char *path)
{
    autofree char *folder = beneath_parent(path);
    const struct undo_step *step = undo_plan_find(plan, folder);
    if (step && is_planned(step))
        return S_ISDIR(step->before.mode);
    DIR *listing = restore_list(root, folder);
    if (listing)
        closedir(listing);
    return listing != NULL;
}

static const char *find_conflict(const struct undo_plan *plan, int root,
                                 const struct undo_step *step, const struct file_version *now)
{
    bool was_interrupted = !now->mode && restore_has_draft(root, step->path);
    if (!was_interrupted && !file_version_equal(now, &step->after))
        return !now->mode         ? "it has been deleted since"
               : step->after.mode ? "it has been changed since"
                                  : "it has been made again since";
    if (!now->mode && !will_have_parent(plan, root, step->path))
        return "its folder has been removed since";
    return step->doubt;
}

/* Its path will be free once the cache has gone back. */
static void check_carried(struct undo_step *step, struct store *store, bool force)
{
    if (!step->before.mode)
        step->state = STEP_NEEDLESS;
    else if (can_restore(step, store) && step->doubt && !force)
        undo_plan_mark(step, STEP_CONFLICT, step->doubt);
}

/* A later one of the runs may have moved it on, or written a new version in its place. */
static bool holds_moved_in(const struct undo_plan *plan, int root, const struct undo_step *step)
{
    if (!plan->moved_in.count || !step->found.st_mode ||
        (S_ISDIR(step->found.st_mode) && S_ISDIR(step->before.mode)))
        return false;
    autofree char *identity = arrivals_identify(root, step->path);
    return step->was_moved_in || (identity && undo_plan_moved_in(plan, identity));
}

static void check_step(const struct undo_plan *plan, int root, struct store *store, bool force,
                       struct undo_step *step)
{
    /* What the runs together left as they found it is not theirs to put back. */
    if (!step->source && file_version_equal(&step->before, &step->after)) {
        step->state = STEP_NEEDLESS;
        return;
    }
    struct file_version now;
    int result = restore_inspect(root, step->path, &step->found, &now);
    if (result < 0)
        undo_plan_mark(step, STEP_FAILED, strerror(-result));
    else if (!step->source && is_restored(&now, step->before))
        step->state = STEP_NEEDLESS;
    else if (holds_moved_in(plan, root, step))
        undo_plan_mark(step, STEP_FAILED,
                       "it was moved here out of a cache, or from outside, and may be the only "
                       "copy, so it stays; move it back");
    else if (!can_restore(step, store))
        return;
    else if (force || (lacks_content(&step->after) && now.mode))
        check_overwrite(step, &now, store);
    if (step->state != STEP_PENDING || force)
        return;
    /* The runs may only have made the file unreadable, which its earlier hash then shows. */
    if (lacks_content(&step->after))
        memcpy(step->after.hash, step->before.hash, sizeof step->after.hash);
    const char *conflict = find_conflict(plan, root, step, &now);
    if (conflict)
        undo_plan_mark(step, STEP_CONFLICT, conflict);
}

static bool will_be_gone(const struct undo_step *step)
{
    return !step->before.mode && is_planned(step->carrier ? step->carrier : step);
}

static bool will_be_empty(const struct undo_plan *plan, int root, const char *folder)
{
    DIR *listing = restore_list(root, folder);
    if (!listing)
        return false;
    bool empty = true;
    for (const struct dirent *entry; empty && (entry = beneath_next(listing));) {
        autofree char *path = beneath_join(folder, entry->d_name);
        const struct undo_step *step = undo_plan_find(plan, path);
        empty = step && will_be_gone(step);
    }
    closedir(listing);
    return empty;
}

static void check_folder_removal(const struct undo_plan *plan, int root, bool force,
                                 struct undo_step *step)
{
    if (step->state != STEP_PENDING || !S_ISDIR(step->found.st_mode) ||
        S_ISDIR(step->before.mode) || will_be_empty(plan, root, step->path))
        return;
    if (!step->before.mode)
        undo_plan_mark(step, STEP_STAYS, "it holds other files too");
    else
        undo_plan_mark(step, force ? STEP_FAILED : STEP_CONFLICT,
                       "a folder with other files is in its place; move them away");
}

/* Forcing would not help, so this is no conflict. */
static void check_cache_place(const struct undo_plan *plan, int root, struct undo_step *step)
{
    if (is_planned(step) && S_ISDIR(step->found.st_mode) && !will_be_empty(plan, root, step->path))
        undo_plan_mark(step, STEP_FAILED,
                       "a folder with other files is in its place; move that away");
}

static void check_folders(const struct undo_plan *plan, int root, bool force)
{
    for (size_t i = plan->count; i-- > 0;) {
        if (plan->steps[i].source)
            check_cache_place(plan, root, &plan->steps[i]);
        else
            check_folder_removal(plan, root, force, &plan->steps[i]);
    }
}

void undo_check(const struct undo_plan *plan, int root, struct store *store, bool force)
{
    undo_caches_locate(plan, root);
    UNDO_PLAN_EACH (step, plan) {
        if (step->state == STEP_PENDING && step->carrier)
            check_carried(step, store, force);
        else if (step->state == STEP_PENDING)
            check_step(plan, root, store, force, step);
    }
    check_folders(plan, root, force);
    if (undo_caches_hold_back(plan))
        check_folders(plan, root, force);
}
