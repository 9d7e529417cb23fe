/* Keeps `protect` and `hide` true of one folder as it changes.
 *
 * A protected path that is there while no code runs is the user's, and is mounted read-only. Code
 * cannot replace such a path, so a new file in its place is the user's too. One that appears while
 * code runs is the code's, and is set aside, unless it is a harmless part of a new repository, or
 * the host is known to have made all of it (authors.h). That is asked again at each check for as
 * long as the sandbox lives, since code may have opened it before it was mounted. For the same
 * reason, a file that the user renames into place while code runs may not change (saves.h). */
#pragma once

#include "folder/authors.h"
#include "folder/hard_links.h"
#include "folder/progress.h"
#include "folder/survey.h"
#include "folder/view.h"

struct protection;

enum protection_moment {
    PROTECTION_IDLE,       /* no code has run since the last update */
    PROTECTION_RUNNING,    /* code is running: new paths are left for the end of its call */
    PROTECTION_REVIEW,     /* code goes on running; as the next, but an empty folder can wait */
    PROTECTION_CALL_ENDED, /* new paths are set aside */
};

struct protection_options {
    struct survey_rules rules;
    const char *inside;       /* the folder's path in the sandbox */
    const char *registration; /* the worktree that is the workspace, if this is its repository */
    const char *work_tree;    /* that worktree's path in the sandbox */
    const char *config;       /* the host's path of a git config outside the folder that applies */
    struct hard_links *links; /* is told of the folder, and of its changes */
    struct progress *progress;
};

/* Sentences about what was set aside. */
struct protection_news {
    struct strv for_agent; /* with the sandbox's paths */
    struct strv for_user;  /* with the host's */
};

/* Takes over the descriptor in `options`. What that points to must outlive it. */
struct protection *protection_new(const struct protection_options *options);
void protection_free(struct protection *protection);
/* As watch_fd(). */
int protection_fd(const struct protection *protection);
/* Code is about to run. Call it after an update with PROTECTION_IDLE. */
void protection_begin(struct protection *protection, bool is_new_sandbox, bool has_contexts);
/* Whether a path that this sandbox's code could have opened has become the user's since the last
 * begin. A descriptor from before leads past the path's mount. */
bool protection_may_be_held(const struct protection *protection);
/* Starts or stops finding out who makes new paths. Without that, all are the code's. It goes on
 * while a path has to be asked about again. */
void protection_follow_authors(struct protection *protection, bool follow);
/* NULL if it does not. An update collects their notices. */
const struct authors *protection_authors(const struct protection *protection);
/* Appends to `news` what it sets aside. Returns whether the mounts may have to change.
 * It costs one system call if nothing in the folder has changed. */
bool protection_update(struct protection *protection, enum protection_moment moment,
                       struct protection_news *news);
void protection_add_to_plan(const struct protection *protection, struct view_plan *plan);
