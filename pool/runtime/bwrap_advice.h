/* What it means when bubblewrap cannot build a sandbox, and what to do about it. */
#pragma once

#include <stdbool.h>

/* Whether this process is itself in a container of Docker or Podman. */
bool bwrap_advice_in_container(void);
/* The cause and the fix of what bubblewrap printed, or NULL if they are not known. */
const char *bwrap_advice_for(const char *output, bool in_container);
