#include "daemon/workspace/workspace.h"

struct sandbox *workspace_sandbox(const struct workspace *workspace)
{
    return workspace->lease ? pool_leased(workspace->lease) : NULL;
}

void workspace_resume_output(struct workspace *workspace)
{
    if (workspace->lease)
        sandbox_pause(workspace_sandbox(workspace), false);
}

void workspace_notice(struct workspace *workspace, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *text = mem_vprintf(format, args);
    va_end(args);
    LIST_EACH (struct workspace_member, member, &workspace->members)
        member->notice(member, text);
}
