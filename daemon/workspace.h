/* Which host folders a session may have as its /workspace. */
#pragma once

#include "daemon/profile.h"

/* Returns the folder with its symlinks resolved, or NULL with the reason. */
char *workspace_allow(const char *path, bool read_only, const struct profile *profile,
                      const struct identity *peer, const struct strv *secrets, struct error *err);
