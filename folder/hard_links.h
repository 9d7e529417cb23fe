/* Finds the other names, in the mounted folders, of the files that a plan protects or hides. A
 * mount covers one name only, so these need the same mounts.
 *
 * The guarded files' inodes are kept, so a change costs one lookup. The folders are searched only
 * if one of those files has several names. */
#pragma once

#include "base/error.h"
#include "folder/progress.h"
#include "folder/view_plan.h"

struct hard_links;

struct hard_links *hard_links_new(struct progress *progress);
/* NULL is allowed. */
void hard_links_free(struct hard_links *links);
/* For the workspace, and its repository. Both arguments stay the caller's. */
void hard_links_add_folder(struct hard_links *links, int root, const char *inside);
/* Takes a path that may have changed, in one of those. Returns whether a file that has another
 * name has just come to a guarded path. */
bool hard_links_note(struct hard_links *links, int root, const char *inside, const char *path);
/* Anything may have changed. */
void hard_links_doubt(struct hard_links *links);
/* Code is about to run. What was found while it last did is doubted, since it can move a name out
 * of a search's way. */
void hard_links_begin(struct hard_links *links, bool is_new_sandbox);
/* Whether the other names may have changed. */
bool hard_links_are_stale(const struct hard_links *links);
/* Adds the other names, or the folder that holds them where they are many. Fails if there are too
 * many even so, and then adds only some. It does not search the `skipped` folders. */
int hard_links_add_to_plan(struct hard_links *links, struct view_plan *plan,
                           const struct strv *skipped, bool code_runs, struct error *err);
/* What that last added, as the sandbox's paths. */
const struct strv *hard_links_names(const struct hard_links *links);
/* Those that it added as hidden. */
const struct strv *hard_links_hidden_names(const struct hard_links *links);
