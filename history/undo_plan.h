/* What an undo has to do: one step for each path that its runs changed, read from the audit. */
#pragma once

#include <sys/stat.h>

#include "base/strv.h"
#include "db/audit_changes.h"
#include "proto/json.h"

enum step_state {
    STEP_PENDING,
    STEP_NEEDLESS, /* the path is already as it was before the runs */
    STEP_DONE,
    STEP_CONFLICT,
    STEP_FAILED, /* the path cannot be restored */
    STEP_STAYS,  /* a folder that the runs made or moved, and that cannot be removed */
};

struct undo_step {
    char *path;
    struct file_version before; /* the first of the runs */
    struct file_version after;  /* the last */
    bool was_moved_in;          /* one of them moved it here from what history does not cover */
    char *doubt;                /* why the difference may not be the runs' work alone, or NULL */

    enum step_state state;
    char *reason;      /* for the last three states */
    struct stat found; /* what was at the path when it was checked; the mode is 0 for nothing */

    /* For a cache that the runs moved (see undo_caches.h). */
    struct undo_step *source;  /* on the step of its old path: the step of its new one */
    struct undo_step *carrier; /* on that step and those beneath it: the step of its old path */
    bool is_own;               /* on the step of its old path: one of the runs made it */
    bool is_moving;
};

struct undo_plan {
    struct undo_step *steps; /* by path, so a folder comes before what it holds */
    size_t count;
    struct strv moved_in;    /* which files those are (see arrivals.h), in order */
    struct strv lost_caches; /* that the runs deleted, and are not known to have made */
};

#define UNDO_PLAN_EACH(step, plan)                                                                 \
    for (struct undo_step *step = (plan)->steps; /* NOLINT */                                      \
         (step) && (step) < (plan)->steps + (plan)->count; (step)++)

/* `request` is described in undo.h. */
int undo_plan_load(struct undo_plan *plan, const struct json *request, struct error *err);
void undo_plan_free(struct undo_plan *plan);
/* NULL if the runs did not change that path. */
struct undo_step *undo_plan_find(const struct undo_plan *plan, const char *path);
/* The step of the folder that holds the step's path, or NULL. */
struct undo_step *undo_plan_parent(const struct undo_plan *plan, const struct undo_step *step);
/* The steps at any depth beneath this one's path. They are a part of `plan`, and are not freed. */
struct undo_plan undo_plan_beneath(const struct undo_plan *plan, const struct undo_step *step);
/* Whether the runs moved this file in, to any path. */
bool undo_plan_moved_in(const struct undo_plan *plan, const char *identity);
void undo_plan_mark(struct undo_step *step, enum step_state state, const char *reason);
