#include "history/undo_caches.h"

#include "base/paths.h"
#include "base/text.h"
#include "history/caches.h"

/* A later one of the runs may have moved it on as a covered folder, which has no hash on record. */
static struct undo_step *find_on_disk(const struct undo_plan *plan, int root, const char *cache)
{
    UNDO_PLAN_EACH (step, plan) {
        char hash[CONTENT_HASH_SIZE] = "";
        if (S_ISDIR(step->after.mode))
            caches_identify(root, step->path, hash);
        if (text_equal(hash, cache))
            return step;
    }
    return NULL;
}

static struct undo_step *find_on_record(const struct undo_plan *plan, const char *cache)
{
    UNDO_PLAN_EACH (step, plan)
        if (caches_is_cache(&step->after) && text_equal(step->after.hash, cache))
            return step;
    return NULL;
}

static void find_source(const struct undo_plan *plan, int root, struct undo_step *step)
{
    const char *cache = step->before.hash;
    char hash[CONTENT_HASH_SIZE] = "";
    struct undo_step *source = find_on_record(plan, cache);
    if (source)
        caches_identify(root, source->path, hash);
    struct undo_step *actual = text_equal(hash, cache) ? source : NULL;
    if (!actual && (!source || *hash))
        actual = find_on_disk(plan, root, cache);
    if (!actual && !*hash && step->is_own) { /* it is gone, as it was before the runs */
        step->before = (struct file_version){0};
        return;
    }
    if (!actual && !*hash) {
        undo_plan_mark(step, STEP_FAILED,
                       "the cache that was here has been deleted or moved since");
        return;
    }
    if (!actual) /* it may be a copy, as after the undo of its deletion */
        mem_replace(&step->doubt, "the cache that was here has been replaced since it was moved");
    step->source = actual ? actual : source;
    step->source->carrier = step;
    if (paths_within(step->path, step->source->path))
        undo_plan_mark(step, STEP_FAILED, "the cache has taken the place of a folder above it");
    else if (paths_within(step->source->path, step->path))
        undo_plan_mark(step, STEP_FAILED, "the cache is inside the folder that took its place");
}

/* It is where it was. The caches that it holds may be on record as having come back with it. */
static void leave_alone(const struct undo_plan *plan, struct undo_step *top)
{
    top->state = STEP_NEEDLESS;
    struct undo_plan contents = undo_plan_beneath(plan, top);
    UNDO_PLAN_EACH (step, &contents)
        if (!step->before.mode && caches_is_cache(&step->after))
            step->state = STEP_NEEDLESS;
}

static void locate(const struct undo_plan *plan, int root, struct undo_step *step)
{
    char hash[CONTENT_HASH_SIZE];
    caches_identify(root, step->path, hash);
    const struct undo_step *parent = undo_plan_parent(plan, step);
    if (parent && (!parent->before.mode || caches_is_cache(&parent->before)))
        step->before = (struct file_version){0}; /* the runs themselves brought it here */
    else if (text_equal(hash, step->before.hash))
        leave_alone(plan, step);
    else
        find_source(plan, root, step);
}

void undo_caches_locate(const struct undo_plan *plan, int root)
{
    UNDO_PLAN_EACH (step, plan)
        if (caches_is_cache(&step->before))
            locate(plan, root, step);
    for (size_t i = plan->count; i-- > 0;) { /* so that the innermost cache counts */
        struct undo_step *top = &plan->steps[i];
        if (!top->carrier || top->carrier->source != top)
            continue;
        struct undo_plan contents = undo_plan_beneath(plan, top);
        UNDO_PLAN_EACH (step, &contents)
            if (!step->carrier)
                step->carrier = top->carrier;
    }
}

bool undo_caches_hold_back(const struct undo_plan *plan)
{
    bool any = false;
    UNDO_PLAN_EACH (step, plan) {
        if (!step->carrier || step->carrier->state != STEP_FAILED)
            continue;
        if (step->state == STEP_PENDING)
            undo_plan_mark(step, STEP_FAILED, "a cache that cannot go back is in its place");
        else if (step->state == STEP_NEEDLESS && step == step->carrier->source)
            undo_plan_mark(step, STEP_STAYS, "it is a cache that cannot go back");
        any = true;
    }
    return any;
}
