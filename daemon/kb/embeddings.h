/* One request to the configured OpenAI-compatible embeddings endpoint. */
#pragma once

#include "daemon/env/env.h"
#include "db/kb_vectors.h"

/* Set the first two, and zero the rest. It can be used again after embeddings_clear(). */
struct embeddings {
    void (*done)(void *context); /* the answer has come, or will not */
    void *context;
    struct http_transfer *transfer; /* while it is under way */
    struct kb_vectors vectors;      /* after embeddings_read() */

    /* Private. */
    char *model;
    char *key;
    char *failure;
    int status;
    struct buf body;
};

/* What stored vectors are labelled with; NULL if there is no endpoint. The caller frees it. */
char *embeddings_model(const struct env *env);
/* Returns whether the request was sent, in which case `done` is called from the loop. Otherwise
 * embeddings_read() gives the error. */
bool embeddings_ask(struct embeddings *request, struct env *env, const struct strv *texts,
                    double timeout);
/* Takes time, and may be on any thread. Fails with -EMSGSIZE if the texts could be the cause. */
int embeddings_read(struct embeddings *request, struct error *err);
/* Cancels it too, and then `done` is not called. */
void embeddings_clear(struct embeddings *request);
