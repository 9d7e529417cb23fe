/* The user's compilers and interpreters: which folders on their PATH a sandbox is shown, and the
 * variables that make those programs work there. It reads the host's file system, so it runs off
 * the event loop. It runs no program. */
#pragma once

#include "pool/mounts.h"

/* `user` holds the variables of toolchains_user.h. `mounts` must already hold the folders that code
 * can write to; the toolchains are added to it. Sets these members of `setup`, for the guest:
 * "path", an array of folders; "env", an object; and "found", an array of lines for `doctor`. */
void toolchains_find(const struct json *user, const struct pool_env *pool_env,
                     struct mounts *mounts, struct json *setup);
/* The installed interpreter that the project's .venv was made with. NULL unless the guest can run
 * on it, and it is in the system, or in a toolchain of `mounts` where no project can be. */
char *toolchains_venv_base(const char *project, const struct mounts *mounts);
