#include "daemon/run/egress_consent.h"

#include "base/log.h"
#include "base/text.h"
#include "daemon/net/grants.h"

#define QUESTIONS_MAX 16 /* in one call */

struct question {
    TAILQ_ENTRY(question) link;
    struct consents *owner;
    struct destination place;
    char *host; /* as an allowlist entry */
    enum approval_answer answer;
    struct approval *approval; /* NULL once answered, or if another call is asking the same */
};

struct consents {
    TAILQ_ENTRY(consents) link;
    struct call *call;
    TAILQ_HEAD(, question) questions;
    unsigned asked;
    bool user_is_away; /* a question has timed out, so another would only prolong the call */
    void (*changed)(void *context);
    void *context;
};

static TAILQ_HEAD(, consents) running = TAILQ_HEAD_INITIALIZER(running);

static bool applies(const struct json *row, const struct profile *profile)
{
    const char *workspace = json_get_string(row, "workspace");
    return text_equal(json_get_string(row, "profile"), profile->name) &&
           (!workspace || text_equal(workspace, profile->kept) ||
            text_equal(workspace, profile->spec->workspace_folder));
}

static void add_granted(struct json *entries, const struct call *call)
{
    const struct session *session = call->session;
    struct error err;
    autojson struct json *rows =
        grants_load(session->env->state_folder, session->identity.uid, &err);
    if (!rows)
        log_warning("the hosts that the user allowed are ignored: %s", err.text);
    JSON_FOREACH (row, rows)
        if (applies(row, call->profile))
            json_append(entries, json_copy(json_get(row, "host")));
    STRV_FOREACH (host, &session->hosts)
        json_append(entries, json_new_string(host));
}

struct allowlist *egress_consent_allowlist(const struct call *call)
{
    autojson struct json *entries = json_new_array();
    if (json_true(settings_get(call->profile->settings, "network.ask")))
        add_granted(entries, call);
    return allowlist_extend(call->profile->allowlist, entries, NULL);
}

static struct question *find(const struct consents *consents, const char *host)
{
    LIST_EACH (struct question, question, &consents->questions)
        if (text_equal(question->host, host))
            return question;
    return NULL;
}

/* The open question of `other` about the same host in the same workspace, or NULL. */
static struct question *twin_in(const struct consents *other, const struct question *question)
{
    if (other->call->session->workspace != question->owner->call->session->workspace)
        return NULL;
    struct question *twin = find(other, question->host);
    return twin && twin->answer == APPROVAL_PENDING ? twin : NULL;
}

static void hold_clocks(struct call *call, bool held)
{
    call_hold_clock(call, held);
    if (call->parent)
        call_hold_clock(call->parent, held);
}

static void settle(struct question *question, enum approval_answer answer)
{
    question->answer = answer;
    question->approval = NULL;
    question->owner->user_is_away |= answer == APPROVAL_UNANSWERED;
    hold_clocks(question->owner->call, false);
}

static void on_answer(void *context, enum approval_answer answer)
{
    struct question *question = context;
    LIST_EACH (struct consents, other, &running) {
        struct question *twin = twin_in(other, question);
        if (twin)
            settle(twin, answer);
    }
    egress_consent_review();
}

static void ask(struct question *question)
{
    LIST_EACH (struct consents, other, &running) {
        const struct question *twin = twin_in(other, question);
        if (twin && twin->approval)
            return;
    }
    enum approval_answer answer = approvals_ask_host(question->owner->call, question->host,
                                                     on_answer, question, &question->approval);
    if (answer != APPROVAL_PENDING)
        settle(question, answer);
}

static void release(struct question *question, bool stays_listed)
{
    if (question->approval)
        approvals_withdraw_host(question->approval, stays_listed);
    if (question->answer == APPROVAL_PENDING)
        hold_clocks(question->owner->call, false);
    TAILQ_REMOVE(&question->owner->questions, question, link);
    free(question->host);
    free(question);
}

enum approval_answer egress_consent_seek(struct consents *consents, const struct destination *place)
{
    autofree char *host = allowlist_entry_for(place);
    struct question *question = find(consents, host);
    if (question)
        return question->answer;
    if (consents->user_is_away || consents->asked == QUESTIONS_MAX)
        return APPROVAL_NOT_ASKED;
    consents->asked++;
    question = mem_alloc(sizeof *question);
    *question = (struct question){.owner = consents, .place = *place, .host = TAKE(host)};
    TAILQ_INSERT_TAIL(&consents->questions, question, link);
    hold_clocks(consents->call, true);
    ask(question);
    return question->answer;
}

bool egress_consent_is_given(const struct consents *consents, const struct destination *place)
{
    autofree char *host = allowlist_entry_for(place);
    const struct question *question = find(consents, host);
    return question && approvals_is_yes(question->answer);
}

/* Drops the questions that the allowlist now answers, and asks any whose asker has gone. */
static void review(struct consents *consents)
{
    autofree struct allowlist *allowlist = egress_consent_allowlist(consents->call);
    LIST_EACH_SAFE (struct question, question, &consents->questions) {
        if (allowlist_judge(allowlist, &question->place) == ALLOWLIST_ALLOWED)
            release(question, false);
        else if (question->answer == APPROVAL_PENDING && !question->approval)
            ask(question);
    }
    consents->changed(consents->context);
}

void egress_consent_review(void)
{
    LIST_EACH (struct consents, consents, &running)
        review(consents);
}

struct consents *egress_consent_new(struct call *call, void (*changed)(void *context),
                                    void *context)
{
    struct consents *consents = mem_alloc(sizeof *consents);
    *consents = (struct consents){.call = call, .changed = changed, .context = context};
    TAILQ_INIT(&consents->questions);
    TAILQ_INSERT_TAIL(&running, consents, link);
    return consents;
}

void egress_consent_free(struct consents *consents)
{
    bool was_asking = false;
    TAILQ_REMOVE(&running, consents, link);
    LIST_EACH_SAFE (struct question, question, &consents->questions) {
        if (question->answer == APPROVAL_PENDING)
            strv_printf(&consents->call->result.notices,
                        "The call ended before the user had answered about %s. They can still "
                        "answer with `sandboxctl approvals`; then try again.",
                        question->host);
        was_asking |= question->approval != NULL;
        release(question, true);
    }
    free(consents);
    if (was_asking)
        egress_consent_review();
}
