/* Moves a write-ahead log into its database from a thread of its own, so that the connection
 * which writes does not wait for the disk. The thread sleeps until the log has grown. */
#pragma once

#include "db/database.h"

struct checkpointer;

/* Takes the place of `writer`'s automatic checkpoints. Stop it before closing `writer`. */
struct checkpointer *checkpointer_start(sqlite3 *writer, struct error *err);
void checkpointer_stop(struct checkpointer *checkpointer);
/* Checkpoints now, on the writer's thread. Returns whether the whole log is in the database. */
bool checkpointer_run(struct checkpointer *checkpointer);
/* Fails with -EBUSY if the WAL has grown too long because a reader keeps it from being reset. */
int checkpointer_check_length(struct checkpointer *checkpointer, struct error *err);
