/* Questions about hosts, for network.ask. */
#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "daemon/net/grants.h"
#include "daemon/session/approval.h"
#include "daemon/session/approvals.h"

static struct approval *add_host(struct approvals *approvals, struct call *call, const char *host)
{
    const struct profile *profile = call->profile;
    const char *folder = profile->spec->workspace_folder;
    struct approval *approval = approval_new(approvals, call, "network", host, "network.ask");
    approval->id = ++approvals->last_host_id;
    approval->sessions = call->session->sessions;
    approval->profile = mem_strdup(profile->name);
    approval->workspace = mem_strdup(folder ? folder : profile->kept);
    if (!folder) {
        free(approval->place);
        approval->place =
            profile->kept
                ? mem_printf("profile %s, workspace %s", profile->name, profile->kept)
                : mem_printf("profile %s, session %" PRId64, profile->name, approval->session);
    }
    return approval;
}

enum approval_answer approvals_ask_host(struct call *call, const char *host,
                                        approval_answered *answered, void *context,
                                        struct approval **pending)
{
    struct approvals *approvals = call->session->services->approvals;
    struct approval *approval = add_host(approvals, call, host);
    struct approval *missed = approval_find_same(approval, STATE_MISSED);
    if (missed)
        approval_free(missed);
    struct approval *grant = approval_find_same(approval, STATE_GRANTED);
    if (grant) {
        env_event(approvals->env, "policy", approval->session, approval->run,
                  "%s approved once by %s", host, grant->granted_by);
        approval_free(grant);
        approval_free(approval);
        return APPROVAL_ONCE;
    }
    if (!approval_has_room(approval)) {
        approval_free(approval);
        return APPROVAL_NOT_ASKED;
    }
    approval->call = call;
    approval->answered = answered;
    approval->context = context;
    *pending = approval;
    approval_put_question(approval);
    return APPROVAL_PENDING;
}

void approvals_withdraw_host(struct approval *approval, bool stays_listed)
{
    approval_detach(approval);
    if (stays_listed)
        approval_miss(approval);
    else
        approval_free(approval);
}

static int allow_for_workspace(const struct approval *approval, struct error *err)
{
    struct grant grant = {approval->arguments, approval->profile, approval->workspace};
    if (approval->workspace)
        return grants_add(approval->owner->env->state_folder, approval->uid, &grant, err);
    LIST_EACH (struct session, session, &approval->sessions->all) {
        if (session->id != approval->session)
            continue;
        if (!strv_contains(&session->hosts, grant.host))
            STRV_ADD(&session->hosts, grant.host);
        return 0;
    }
    return error_set(err, ENOENT, "its session has ended, and the workspace with it");
}

int approval_decide_host(struct approval *approval, enum approval_answer answer, const char *by,
                         struct error *err)
{
    struct error why;
    int result = answer == APPROVAL_WORKSPACE ? allow_for_workspace(approval, &why) : 0;
    if (result < 0) {
        error_set(err, -result, "%s is not allowed for the workspace: %s",
                  approval_subject(approval), why.text);
        if (!approval->call)
            return result;
        session_notice(approval->call->session, "%s is allowed for this call only: %s.",
                       approval_subject(approval), why.text);
        answer = APPROVAL_ONCE;
    }
    env_event(approval->owner->env, "policy", approval->session, approval->run, "%s %s by %s",
              approval_subject(approval),
              answer == APPROVAL_NO     ? "denied"
              : answer == APPROVAL_ONCE ? "approved once"
                                        : "approved for the workspace",
              by);
    approval_answered *answered = approval->call ? approval->answered : NULL;
    void *context = approval->context;
    if (answered)
        approval_detach(approval);
    approval_free(approval);
    if (answered)
        answered(context, answer);
    return result < 0 ? result : answered != NULL;
}
