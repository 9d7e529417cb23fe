/* Starts the process that maintains the folders' histories (see history/sweep.h): when the daemon
 * starts, at a reload, and at least every hour. */
#pragma once

#include "daemon/workspace/history_cache.h"

struct history_upkeep;

struct history_upkeep *history_upkeep_new(struct env *env, struct history_cache *cache);
/* NULL is allowed. */
void history_upkeep_free(struct history_upkeep *upkeep);
/* The config has been read. */
void history_upkeep_review(struct history_upkeep *upkeep);
