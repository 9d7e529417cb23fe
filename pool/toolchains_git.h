/* The user's name and email, from their git config. git is not run, and nothing else is kept. */
#pragma once

#include "proto/json.h"

/* `user` holds the variables of toolchains_user.h. `project` decides which conditional includes
 * apply, and may be NULL. Returns an object with "name" and "email", where they are set. */
struct json *toolchains_git_identity(const struct json *user, const char *project);
