/* Prints a program's tables as --help, or as a manual page. */
#pragma once

#include <stdio.h>

#include "cli/program_table.h"

/* `verb` is one of the program's, or its `self`. */
void help_print(const struct program *program, const struct verb *verb, FILE *out);
/* In roff, with the man macros. */
void help_print_manual(const struct program *program, FILE *out);
