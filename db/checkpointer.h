/* Moves a write-ahead log into its database from a thread of its own, so that the connection
 * which writes does not wait for the disk. The thread sleeps until the log has grown. */
#pragma once

#include "db/database.h"

struct checkpointer;

/* Takes the place of `writer`'s automatic checkpoints. Stop it before closing `writer`. */
struct checkpointer *checkpointer_start(sqlite3 *writer, struct error *err);
void checkpointer_stop(struct checkpointer *checkpointer);
