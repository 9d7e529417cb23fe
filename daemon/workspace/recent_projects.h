/* Keeps one sandbox warm for each of the folders that were mounted last, so that a folder's next
 * session does not wait for a start. Like every warm sandbox, it has served nobody. */
#pragma once

#include "daemon/config/profile.h"
#include "pool/pool.h"

#define RECENT_PROJECTS_MAX 4

/* A zeroed struct is empty. */
struct recent_projects {
    struct recent_project {
        struct profile *profile;
        struct warm_request *request;
    } items[RECENT_PROJECTS_MAX]; /* the latest first */
};

/* `profile` is a session's, and has a mounted folder. */
void recent_projects_add(struct recent_projects *recent, struct pool *pool,
                         struct profile *profile);
void recent_projects_clear(struct recent_projects *recent);
