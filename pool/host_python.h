/* Finding a Python on the host, and the folders that a sandbox needs in order to run it. */
#pragma once

#include "pool/mounts.h"

/* `setting` is an interpreter, a virtual environment or a conda prefix; NULL is the system's own,
 * whatever PATH says. Returns the interpreter's path, having added its folders to `mounts`. */
char *host_python_find(const char *setting, const struct pool_env *pool_env, struct mounts *mounts,
                       struct error *err);
