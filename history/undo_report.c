#include "history/undo_report.h"

#include <string.h>

#include "base/text.h"

size_t undo_report_count(const struct undo_plan *plan, enum step_state state)
{
    size_t count = 0;
    UNDO_PLAN_EACH (step, plan)
        count += step->state == state;
    return count;
}

static const char *label(const struct undo_step *step)
{
    switch (step->state) {
    case STEP_PENDING:
        return step->before.mode ? "would restore" : "would remove";
    case STEP_DONE:
        return step->before.mode ? "restored" : "removed";
    case STEP_CONFLICT:
        return "conflict";
    case STEP_STAYS:
        return "kept";
    default:
        return "cannot restore";
    }
}

void undo_report_list(const struct undo_plan *plan, enum step_state state, size_t room,
                      struct buf *out)
{
    size_t end = out->length + room;
    size_t unlisted = 0;
    UNDO_PLAN_EACH (step, plan) {
        unlisted += step->state == state && out->length >= end;
        if (step->state != state || unlisted)
            continue;
        buf_printf(out, "%s ", label(step));
        text_add_inert(out, step->path, strlen(step->path), false);
        if (step->source) {
            buf_add_text(out, " from ");
            text_add_inert(out, step->source->path, strlen(step->source->path), false);
        }
        if (step->reason)
            buf_printf(out, ": %s", step->reason);
        buf_add_char(out, '\n');
    }
    if (unlisted)
        buf_printf(out, "and %zu more\n", unlisted);
}

void undo_report_lost_caches(const struct undo_plan *plan, size_t room, struct buf *out)
{
    size_t end = out->length + room;
    size_t unlisted = plan->lost_caches.count;
    STRV_FOREACH (path, &plan->lost_caches) {
        if (out->length >= end)
            break;
        buf_add_text(out, "not restored ");
        text_add_inert(out, path, strlen(path), false);
        buf_add_text(out, ": history keeps no copy of a cache; install or build it again\n");
        unlisted--;
    }
    if (unlisted)
        buf_printf(out, "and %zu more\n", unlisted);
}
