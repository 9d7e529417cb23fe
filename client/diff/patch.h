/* One file's change, in the format of `git diff`. */
#pragma once

#include <sys/types.h>

#include "client/diff/hunks.h"

struct patch_side {
    mode_t mode;         /* from patch_mode() */
    struct span content; /* a link's is its target; an absent file's is empty, and not NULL */
};

struct patch {
    const char *path;
    struct patch_side before;
    struct patch_side after;
    bool with_binary; /* otherwise a line says that binary files differ */
};

/* All that git keeps of a mode: a file, an executable file or a link. Anything else is 0. */
mode_t patch_mode(mode_t mode);
/* Whether `git apply` refuses the path, and so the whole patch: it does for what is in .git. */
bool patch_is_refused(const char *path, bool is_link);
/* The two joined, and quoted as git does unless every character is plain to see. */
char *patch_quote(const char *prefix, const char *path);
bool patch_is_binary(const struct patch *patch);
/* Adds to `counts`, and returns whether the sides differ. */
bool patch_write(struct output *out, const struct patch *patch, struct line_counts *counts);
