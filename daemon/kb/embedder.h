/* Gets a user's passages embedded, a batch at a time, after they have been written. It tries again
 * after a failure, and has nothing on the loop while no passage waits. */
#pragma once

#include "daemon/kb/user_store.h"

struct embedder *embedder_new(struct user_store *user_store,
                              void (*progress)(struct user_store *user_store));
/* Call it after the loop has ended. */
void embedder_free(struct embedder *embedder);

/* Passages may be waiting. */
void embedder_wake(struct embedder *embedder);
/* Like embedder_wake(), but skips the backoff, since the endpoint has changed or works again. */
void embedder_retry_now(struct embedder *embedder);
/* The daemon has started, reloaded or begun to stop. It gives up what it is waiting for, and
 * passages that were refused get all their tries again. */
void embedder_restart(struct embedder *embedder);
/* A query's vector had this length, unlike the stored ones. The embedder sends a batch to check. */
void embedder_check_length(struct embedder *embedder, size_t length);
/* Whether it is working and nearly done. `progress` is called when that may have changed. */
bool embedder_is_finishing(const struct embedder *embedder);
/* Its last error; NULL if it has succeeded since. */
const char *embedder_fault(const struct embedder *embedder);
