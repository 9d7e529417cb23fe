/* The edits of JSON with comments that hooks need, beyond those of struct syntax. They are for a
 * text that jsonc_syntax has read, and in which `address` has an array or nothing. */
#pragma once

#include "client/install/syntax.h"

/* Sets the member at the NULL-terminated `path`, and makes the objects that lead to it. */
int jsonc_set(struct buf *file, const char *const *path, const struct json *member,
              struct error *err);
/* Replaces an item of the array, or appends one if `index` is the array's length. */
int jsonc_set_item(struct buf *file, struct address address, size_t index, const struct json *item,
                   struct error *err);
/* Also removes the array and its section, if that leaves them empty. */
void jsonc_remove_item(struct buf *file, struct address address, size_t index);
