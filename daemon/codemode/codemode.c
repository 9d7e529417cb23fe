#include "daemon/codemode/codemode.h"

struct codemode *codemode_new(struct env *env, struct error *err)
{
    struct work_queue *work_queue = work_queue_new(env->loop, err);
    if (!work_queue)
        return NULL;
    struct codemode *codemode = mem_alloc(sizeof *codemode);
    *codemode = (struct codemode){.env = env, .work_queue = work_queue};
    return codemode;
}

void codemode_free(struct codemode *codemode)
{
    if (!codemode)
        return;
    work_queue_free(codemode->work_queue);
    sqlite3_close(codemode->tool_index);
    sqlite3_close(codemode->saved_tools);
    free(codemode);
}
