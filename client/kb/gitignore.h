/* Which files the rules of .gitignore files leave out. Git is not run, since a repository's config
 * can name programs. Paths are absolute, with no symbolic links in them. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* The rules, weakest first. A zeroed struct has none. */
struct gitignore {
    struct gitignore_rule *rules;
    size_t count;
};

/* If `folder` is in a repository, adds its info/exclude and the .gitignore files above `folder`. */
int gitignore_start(struct gitignore *ignore, const char *folder, struct error *err);
/* Adds the folder's .gitignore, if it has one. */
int gitignore_enter(struct gitignore *ignore, const char *folder, struct error *err);
/* Drops what gitignore_enter() added. */
void gitignore_leave(struct gitignore *ignore, const char *folder);
/* `path` is in the folder that was entered last. */
bool gitignore_matches(const struct gitignore *ignore, const char *path, bool is_folder);
void gitignore_free(struct gitignore *ignore);
