#include "daemon/run/outcome.h"

#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "daemon/schema/tool.h"

static void judge(struct result *result, const struct job_outcome *outcome)
{
    for (size_t i = 0; i < outcome->breaches.count; i++) {
        const struct breach *breach = &outcome->breaches.items[i];
        if (breach->stopped && breach->kind == BREACH_WALL_TIME)
            result_fail(result, STATUS_TIMEOUT, "Execution timed out after %s",
                        units_duration(breach->limit).text);
        else if (breach->stopped)
            result_fail(result, STATUS_ERROR, "Execution was stopped at the %s limit",
                        breach_kind_name(breach->kind));
    }
    result->only_exit_code_failed =
        result->status == STATUS_SUCCESS && result->exit_code > 0 && !outcome->signal;
    if (outcome->end == JOB_LOST)
        result_fail(result, STATUS_ERROR, "The sandbox was lost: %s", outcome->sandbox_lost);
    else if (outcome->signal && sigabbrev_np(outcome->signal))
        result_fail(result, STATUS_ERROR, "Killed by SIG%s (exit code %d)",
                    sigabbrev_np(outcome->signal), outcome->exit_code);
    else if (outcome->exit_code)
        result_fail(result, STATUS_ERROR, "Exit code %d", outcome->exit_code);
}

/* Its time has a limit of its own. Its output was read in parts, so no result was too long. */
static void review_background_breaches(struct result *result, bool was_read)
{
    struct breaches all = result->breaches;
    result->breaches.count = 0;
    for (struct breach *breach = all.items; breach < all.items + all.count; breach++) {
        if (breach->kind == BREACH_WALL_TIME)
            snprintf(breach->detail, sizeof breach->detail, "limits.background_time");
        if (breach->kind != BREACH_OUTPUT || !was_read)
            breach_add(&result->breaches, breach);
    }
}

void outcome_write(struct execution *execution, const struct job_outcome *outcome)
{
    struct call *call = execution->run.call;
    struct result *result = &call->result;
    result->duration = outcome->duration;
    result->cpu = outcome->cpu;
    result->peak_memory = outcome->peak_memory;
    result->breaches = outcome->breaches;
    /* If the daemon stopped the run, its exit code says nothing about the code. */
    if (call->tool->runs_code && outcome->end == JOB_EXITED)
        result->exit_code = outcome->exit_code;
    transcript_write(&execution->output, result);
    judge(result, outcome);
    if (execution->run.entry.is_long_lived)
        review_background_breaches(result, call->is_background || !execution->process);
    if (execution->process)
        result->process = call->run;
    if (execution->lacks_proxy && result->status == STATUS_ERROR)
        STRV_ADD(&result->notices, "This session's sandbox was started before network.allow had "
                                   "any host, so it has no proxy. A new session has one.");
}
