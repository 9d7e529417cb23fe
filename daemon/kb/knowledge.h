/* The users' knowledge bases, and the jobs that are under way on them. */
#pragma once

#include "daemon/kb/operations.h"

struct knowledge_request {
    uid_t uid;
    const struct kb_operation *operation;
    struct json *arguments; /* which the job takes over */
    /* Called once, and never from inside a knowledge_*() call. Either `reply` or `error` is NULL.
     */
    void (*done)(void *asker, const struct json *reply, const char *error);
    void *asker; /* has one job at a time */
};

struct knowledge *knowledge_new(struct env *env);
/* Call it after the loop has ended. NULL is allowed. */
void knowledge_free(struct knowledge *knowledge);
/* The daemon has started, has a new config, or is stopping. */
void knowledge_review(struct knowledge *knowledge);

int knowledge_submit(struct knowledge *knowledge, const struct knowledge_request *request,
                     struct error *err);
/* Skips the asker's job, if it has one that has not begun. Its `done` is still called, unless the
 * asker is `gone`. */
void knowledge_cancel(struct knowledge *knowledge, const void *asker, bool gone);
