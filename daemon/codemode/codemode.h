/* What code mode keeps across sessions: two databases, and the thread that uses them. */
#pragma once

#include "base/work_queue.h"
#include "daemon/env/env.h"

struct codemode {
    struct env *env;
    struct work_queue *work_queue;
    sqlite3 *tool_index; /* only the work queue's thread opens and uses these two */
    sqlite3 *saved_tools;
};

struct codemode *codemode_new(struct env *env, struct error *err);
/* Call it after the loop has ended. NULL is allowed. */
void codemode_free(struct codemode *codemode);
