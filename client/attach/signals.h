/* Signals as bytes in a pipe, for a loop around poll(). Unlike with a signalfd, a signal also
 * interrupts a write to a terminal that has stalled. */
#pragma once

#include "base/error.h"

/* `numbers` ends with 0. Returns the descriptor to poll, which stays open, or -errno. */
int signals_catch(const int *numbers, struct error *err);
/* The next one that came, or 0. */
int signals_next(void);
/* Stops the process as SIGTSTP would have, and returns once it is continued. A SIGCONT follows. */
void signals_suspend(void);
