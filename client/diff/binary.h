/* git's patch for a binary file. */
#pragma once

#include "client/diff/edits.h"
#include "client/diff/output.h"

/* The line that names both contents, which git checks. NULL is a file that is absent. */
void binary_write_index(struct output *out, const struct span *before, const struct span *after);
/* Both contents in full, so that the patch also applies in reverse. */
void binary_write_patch(struct output *out, struct span before, struct span after);
