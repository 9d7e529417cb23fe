/* Decides whether a session may mount the folders that its hello names. It does so off the event
 * loop, so that a hung mount stalls only that session. */
#pragma once

#include "base/offload.h"
#include "daemon/config/config.h"
#include "pool/pool_env.h"

struct folder_verdict {
    struct json *rules; /* from host_folder_check_rules() */
    bool allowed;
    char *folder;        /* with its links resolved; NULL if the hello names none */
    char *inode;         /* its device and inode numbers */
    struct json *mounts; /* as host_mounts_allow() gives them */
    struct error why_not;
};

typedef void folder_checked(void *context, const struct folder_verdict *verdict);

/* The settings that the verdict depends on. It holds until they change. */
struct json *host_folder_check_rules(const struct profile *profile,
                                     const struct client_hello *hello);
struct offload *host_folder_check_start(const struct config *config,
                                        const struct pool_env *pool_env,
                                        const struct identity *identity,
                                        const struct client_hello *hello, folder_checked *done,
                                        void *context, struct error *err);
