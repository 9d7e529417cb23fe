/* What protection needs to know of git's files. They are only read: git itself is never run. */
#pragma once

#include <sys/types.h>

#include "base/strv.h"

#define GIT_INCLUDES_MAX 64

/* Whether git would take this folder for a repository, whatever it is called. */
bool git_is_repository(int root, const char *path);
/* Appends a config file's values of core.hooksPath to `hooks`, and its includes to `includes`. */
void git_config_paths(const char *text, struct strv *hooks, struct strv *includes);
/* The last value of core.worktree, or NULL. */
char *git_config_work_tree(const char *text);
/* Appends the paths of the config files that git reads for every repository of this user's. */
void git_global_configs(uid_t user, struct strv *paths);
/* Appends the values of core.hooksPath in these files of the host's, and in what they include. */
void git_global_hooks(const struct strv *configs, struct strv *hooks);
/* Whether a config file or .gitmodules is understood in full, and can make git run nothing.
 * `depth` is the number of folders between it and the top of the mounted folder. */
bool git_config_is_harmless(const char *text, size_t depth);
/* Whether a protected path is one that git makes for itself, with nothing in it that runs. */
bool git_path_is_harmless(int root, const char *path);
/* If `folder` is a linked worktree, and its repository agrees, returns its registration:
 * REPOSITORY/worktrees/NAME. */
char *git_worktree_registration(const char *folder);
/* Appends the folders of a repository's worktrees that are inside it, as those of a bare one may
 * be. */
void git_worktrees_inside(const char *repository, struct strv *folders);
