/* A client's error messages and warnings. */
#pragma once

#include "base/mem.h"

/* Prints one message to stderr, after the program's name, with control characters escaped. */
void complain(const char *format, ...) PRINTF(1, 2);
