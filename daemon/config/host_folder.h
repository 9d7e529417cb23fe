/* Which host folders a session may have as its /workspace. */
#pragma once

#include "daemon/config/client_hello.h"
#include "daemon/config/identity.h"

/* Outside the state folder, parked files are in a folder whose name starts with this, either beside
 * the socket or in shared memory. No session may mount one, whichever daemon it belongs to. */
#define HOST_FOLDER_PARKED        "sandboxd-parked-"
#define HOST_FOLDER_SHARED_MEMORY "/dev/shm"

/* Returns the folder with its symlinks resolved, or NULL with the reason. */
char *host_folder_allow(const struct client_hello *hello, const struct json *roots,
                        const struct identity *peer, const struct strv *secrets, struct error *err);
/* The same, for a folder of --mount. */
char *host_folder_allow_mount(const char *path, const struct json *roots,
                              const struct identity *peer, const struct strv *secrets,
                              struct error *err);
