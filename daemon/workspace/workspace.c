#include "daemon/workspace/workspace.h"

#define UNHEARD_MAX 24

struct sandbox *workspace_sandbox(const struct workspace *workspace)
{
    return workspace->lease ? pool_leased(workspace->lease) : NULL;
}

void workspace_stop_long_lived(struct workspace *workspace, const char *reason)
{
    autofree char *error = mem_printf("Stopped because %s", reason);
    LIST_EACH (struct queue_entry, entry, &workspace->queue.long_lived)
        call_stop(((struct run *)entry)->call, STATUS_CANCELLED, error);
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
    bool has_any = workspace->contexts > 0 || workspace->queue.long_lived_count;
    if (!kept || kept->has_contexts == has_any)
        return;
    kept->has_contexts = has_any;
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
