/* Deletes a folder's history. Child processes remove its files, and mark its changes in the audit
 * as not restorable. */
#pragma once

#include "daemon/env/env.h"

/* Returns 0 or -errno. */
int history_delete(const struct env *env, const char *folder);
