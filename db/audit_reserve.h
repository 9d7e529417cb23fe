/* Disk space that is set aside in a file beside the audit. Deleting rows is a write too, so without
 * it an audit on a full disk could not be pruned. `path` is the database's. */
#pragma once

#include <stdbool.h>

/* Does nothing if the space is set aside already, or cannot be spared. */
void audit_reserve_make(const char *path);
/* Gives the space back if the disk is nearly full, and returns whether it is. */
bool audit_reserve_release(const char *path);
