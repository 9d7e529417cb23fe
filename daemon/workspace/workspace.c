#include "daemon/workspace/workspace.h"

#define UNHEARD_MAX 8

struct sandbox *workspace_sandbox(const struct workspace *workspace)
{
    return workspace->lease ? pool_leased(workspace->lease) : NULL;
}

void workspace_resume_output(struct workspace *workspace)
{
    if (workspace->lease)
        sandbox_pause(workspace_sandbox(workspace), false);
}

bool workspace_is_in_use(const struct workspace *workspace)
{
    LIST_EACH (struct workspace_member, member, &workspace->members)
        if (!member->is_visitor)
            return true;
    return false;
}

void workspace_record_contexts(struct workspace *workspace)
{
    struct kept *kept = workspace->kept;
    if (!kept || kept->has_contexts == (workspace->contexts > 0))
        return;
    kept->has_contexts = workspace->contexts > 0;
    kept_save(kept);
}

void workspace_notice(struct workspace *workspace, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *text = mem_vprintf(format, args);
    va_end(args);
    LIST_EACH (struct workspace_member, member, &workspace->members)
        member->notice(member, text);
    struct kept *kept = workspace->kept;
    if (kept && !workspace_is_in_use(workspace) && kept->notices.count < UNHEARD_MAX &&
        !strv_contains(&kept->notices, text)) {
        STRV_ADD(&kept->notices, text);
        kept_save(kept);
    }
}
