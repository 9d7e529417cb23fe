/* The files that the user has renamed into a protected path while code ran, as editors and git
 * save, or has linked there.
 *
 * Code may have opened one under its old name, or before it was mounted, and a descriptor leads
 * past a mount. So such a file has to keep the content that it came with.
 *
 * A program's temporary file is let go once it is mounted, has no other name and is not open, so
 * that the user can edit it in place. An older one is not, since a descriptor with O_PATH does not
 * show. */
#pragma once

#include "base/strv.h"

struct saves;

/* `root` stays the caller's. */
struct saves *saves_new(int root);
void saves_free(struct saves *saves);
/* Notes the content of the file at `path`, unless it is noted already. Returns whether it did. */
bool saves_add(struct saves *saves, const char *path);
/* Call it only when those added have been mounted. Forgets the files that have left their paths or
 * are let go. Appends the paths of those that have changed, and
 * notes their new contents. */
void saves_check(struct saves *saves, struct strv *changed);
void saves_clear(struct saves *saves);
