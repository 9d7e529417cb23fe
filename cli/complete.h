/* What can come next on a command line, for the shells' scripts in completions/. */
#pragma once

#include "cli/program_table.h"

/* `words` follow the program's name, and the last is the one being typed. Prints a line for each
 * candidate: the word, perhaps with a tab and its meaning. ":files" or ":folders" asks the shell
 * for those. The shell picks the ones that match. Returns the exit status. */
int complete_print(const struct program *program, char *const *words);
