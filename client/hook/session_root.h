/* The project of one session of a client. It is found at the session's first command, and then
 * remembered in the user's state folder, since a command can make or remove a `.git`. */
#pragma once

#include "base/error.h"

/* `found` is the project of the folder `start` as things are now. `session` may be NULL, for a
 * client that names none. Returns NULL on failure. */
char *session_root_settle(const char *session, const char *start, const char *found,
                          struct error *err);
