/* Makes this the only daemon of its state folder. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Makes the folder if need be, and waits for a daemon that is stopping. Returns the descriptor that
 * holds the lock. */
int state_lock_take(const char *folder, struct error *err);
/* If the folder has been removed, makes it again and moves *lock there. Returns whether it did. */
bool state_lock_renew(const char *folder, int *lock);
/* Leaves a link to the socket in the folder, for clients that would look for it elsewhere. */
void state_lock_publish(const char *folder, const char *socket_path);
