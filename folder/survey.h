/* Which paths of a folder `protect` and `hide` cover, as the folder is now.
 *
 * A rule is a glob for the end of a path, so it applies at any depth. In `protect`, a rule that
 * starts with ".git/" applies to every git repository, whatever its folder is called. */
#pragma once

#include "proto/json.h"

struct survey_rules {
    int root;
    const char *folder; /* the host's path of `root` */
    const struct json *protect;
    const struct json *hide;
    const struct strv *global_configs; /* git's, on the host */
};

/* Paths are relative to the folder. */
struct survey {
    struct strv protected;    /* by a rule */
    struct strv named;        /* by a protected link or git config, and so protected too */
    struct strv missing;      /* named, but not there */
    struct strv global_hooks; /* core.hooksPath in the global configs, as it is written there */
    struct strv hidden;
    struct strv worktrees; /* registrations of git worktrees that the sandbox cannot see */
};

#define autosurvey CLEANUP(survey_free)

/* Empties it, and reads the global configs again. */
void survey_start(struct survey *survey, const struct survey_rules *rules);
/* Judges by the last name alone, with no system call. */
bool survey_is_candidate(const struct survey_rules *rules, const char *path);
/* Adds the paths that are protected or hidden because of the candidate. Returns false if it no
 * longer exists. */
bool survey_add(struct survey *survey, const struct survey_rules *rules, const char *path);
/* Adds what a git config names. `repository` and `work_tree` are where its paths start. */
void survey_add_config(struct survey *survey, const struct survey_rules *rules, const char *text,
                       const char *repository, const char *work_tree);
void survey_free(struct survey *survey);
