/* Runs a program from its tables. */
#pragma once

#include "cli/program_table.h"

/* Does what the command line says, and returns the exit status. As the first argument, --manual
 * prints the manual page, and --complete serves the shells. */
int program_main(const struct program *program, char **argv);
