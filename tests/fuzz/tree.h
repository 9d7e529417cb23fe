/* A mounted folder, and the lines of a script that change it as code or its user might.
 *
 * A line is a letter, a path, a space and the rest. A path has one character for each of its names,
 * which tree.c lists. Missing parents are made, and a step that cannot be taken is left out.
 *
 *   f   the file gets the rest, with a newline for each tab and the folder's own path for "@"
 *   d   a folder          p   a FIFO
 *   l   a link to the path in the rest, or with none to a folder outside
 *   y   the same, by an absolute path
 *   k   a hard link to that path
 *   v   it is moved to that path
 *   z   it gets another mode
 *   r   it is removed, with all that it holds */
#pragma once

#include "tests/fuzz/fuzz.h"

#define TREE_STEPS_MAX 48 /* lines of a script; they keep a path within PATH_MAX */

/* Empties fuzz_folder(), and returns the path of a new folder in it. From then on, realpath()
 * finds nothing outside fuzz_folder(). */
const char *tree_make(void);
/* The relative path that the letters at the start of `text` stand for. */
char *tree_path(const char *text);
/* Returns whether the line is one of the above. */
bool tree_change(const char *line);
/* Lists each path with its mode and content, in order. */
char *tree_describe(void);
/* The folder beside it, where links lead, is as it was made. */
void tree_check_outside(void);
