/* The files that the user has renamed into a protected path while code ran, as editors and git
 * save.
 *
 * Code may have opened one under its old name, or before it was mounted, and a descriptor leads
 * past a mount. So such a file has to keep the content that it came with. */
#pragma once

#include "base/strv.h"

struct saves;

/* `root` stays the caller's. */
struct saves *saves_new(int root);
void saves_free(struct saves *saves);
/* Notes the content of the file at `path`, unless it is noted already. Returns whether it did. */
bool saves_add(struct saves *saves, const char *path);
/* Forgets the files that have left their paths. Appends the paths of those that have changed, and
 * notes their new contents. */
void saves_check(struct saves *saves, struct strv *changed);
void saves_clear(struct saves *saves);
