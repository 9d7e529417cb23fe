/* The user's pager, for output to a terminal. */
#pragma once

#include <sys/types.h>

/* Sends stdout through $PAGER, or less. PAGER is split at blanks and never given to a shell; if it
 * is empty or cannot be started, stdout stays as it is. Returns the pager's pid, or 0. */
pid_t pager_start(void);
/* Ends the output, and waits until the user has left the pager. */
void pager_wait(pid_t pager);
