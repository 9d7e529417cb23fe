#include "daemon/session/undoable.h"

#include "base/offload.h"
#include "daemon/session/approvals.h"
#include "daemon/session/session.h"
#include "daemon/workspace/history.h"
#include "daemon/workspace/scheduler.h"
#include "folder/git.h"

struct inquiry {
    struct call *call;
    const char *rule;
    struct offload *search;
    struct history_check *check;
};

/* History does not cover the repository of a linked worktree, which is outside the folder. */
struct repository_search {
    char *folder;
    char *registration;
};

static void conclude(void *context, bool covered)
{
    autofree struct inquiry *inquiry = context;
    struct call *call = inquiry->call;
    call_set_state(call, CALL_SCREENING);
    if (call->session->withdrawn) {
        result_fail(&call->result, STATUS_DENIED, "The config has changed: %s",
                    call->session->withdrawn);
        call_finish(call);
    } else if (covered) {
        call->tool->start(call);
    } else {
        approvals_seek(call, inquiry->rule);
    }
}

static void check_coverage(struct inquiry *inquiry)
{
    struct history *history = scheduler_history(inquiry->call->session->workspace);
    inquiry->check = history_check_coverage(history, conclude, inquiry);
    if (!inquiry->check)
        conclude(inquiry, false);
}

static void search_repository(void *job)
{
    struct repository_search *search = job;
    search->registration = git_worktree_registration(search->folder);
}

static void free_search(void *job)
{
    struct repository_search *search = job;
    free(search->folder);
    free(search->registration);
    free(search);
}

static void on_searched(void *context, void *job)
{
    struct inquiry *inquiry = context;
    const struct repository_search *search = job;
    inquiry->search = NULL;
    if (search->registration)
        conclude(inquiry, false);
    else
        check_coverage(inquiry);
}

static void check_repository(struct inquiry *inquiry)
{
    static const struct offload_type type = {search_repository, free_search};
    const struct call *call = inquiry->call;
    struct repository_search *search = mem_alloc(sizeof *search);
    search->folder = mem_strdup(call->profile->spec->workspace_folder);
    inquiry->search =
        offload_start(call->session->env->loop, &type, search, on_searched, inquiry, NULL);
    if (!inquiry->search)
        conclude(inquiry, false);
}

static void stop(struct call *call)
{
    autofree struct inquiry *inquiry = call->work;
    offload_abandon(inquiry->search);
    history_cancel_check(inquiry->check);
    call_finish(call);
}

void undoable_start(struct call *call, struct verdict verdict)
{
    static const struct call_ops ops = {.stop = stop};
    struct inquiry *inquiry = mem_alloc(sizeof *inquiry);
    *inquiry = (struct inquiry){call, verdict.rule};
    call_begin(call, CALL_AWAITING_APPROVAL, &ops, inquiry);
    if (verdict.undoable == LOSS_OF_GIT_DATA)
        check_repository(inquiry);
    else
        check_coverage(inquiry);
}
