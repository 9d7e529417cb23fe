/* Which host folders a session may have as its /workspace. */
#pragma once

#include "daemon/config/client_hello.h"
#include "daemon/config/identity.h"

/* Returns the folder with its symlinks resolved, or NULL with the reason. */
char *host_folder_allow(const struct client_hello *hello, const struct json *roots,
                        const struct identity *peer, const struct strv *secrets, struct error *err);
/* The same, for a folder of --mount. */
char *host_folder_allow_mount(const char *path, const struct json *roots,
                              const struct identity *peer, const struct strv *secrets,
                              struct error *err);
