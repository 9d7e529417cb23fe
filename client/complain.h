/* How a client tells its user of trouble. */
#pragma once

#include "base/mem.h"

/* Prints one message to stderr, after the program's name, with nothing that a terminal obeys. */
void complain(const char *format, ...) PRINTF(1, 2);
