#include "daemon/session/approvals.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/utf8.h"
#include "daemon/net/grants.h"

#define CLIENT_WAIT  600.0 /* seconds, for a person whom the client is asking */
#define RETRY_WINDOW 900.0
#define PER_USER_MAX 64
#define SHOWN_MAX    (16 * KIB)
#define KEPT_MAX     (1 * MIB)  /* of arguments, once their call has gone */
#define HOST_IDS     1000000000 /* the ids of questions about hosts are above those of runs */

enum state {
    STATE_WAITING,
    STATE_MISSED,
    STATE_GRANTED
};

struct approval {
    TAILQ_ENTRY(approval) link;
    struct approvals *owner;
    enum state state;
    int64_t id; /* for a call, its run, so that a late approval cannot apply to another call */
    int64_t run;
    struct call *call; /* while it is waiting */
    bool asked;        /* the client has the question */
    struct timer *timer;
    double since;
    char *granted_by;

    int64_t session;
    uid_t uid;
    char *tool;
    char
        *place; /* the profile and folder, since the same arguments have another effect elsewhere */
    char *arguments;
    char *rule;

    /* Only a question about a host has these. Its `arguments` are the host. */
    approval_answered *answered;
    void *context;
    struct sessions *sessions;
    char *profile;
    char *workspace; /* as in struct grant; NULL for a throwaway one */
};

struct approvals {
    struct env *env;
    TAILQ_HEAD(, approval) all;
    int64_t last_host_id;
};

struct approvals *approvals_new(struct env *env)
{
    struct approvals *approvals = mem_alloc(sizeof *approvals);
    approvals->env = env;
    /* By the clock, so that an id from before a restart does not name a new question. */
    approvals->last_host_id = HOST_IDS + time(NULL) % (HOST_IDS / 100) * 100;
    TAILQ_INIT(&approvals->all);
    return approvals;
}

static void release(struct approval *approval)
{
    TAILQ_REMOVE(&approval->owner->all, approval, link);
    timer_free(approval->timer);
    free(approval->granted_by);
    free(approval->tool);
    free(approval->place);
    free(approval->arguments);
    free(approval->rule);
    free(approval->profile);
    free(approval->workspace);
    free(approval);
}

void approvals_free(struct approvals *approvals)
{
    if (!approvals)
        return;
    LIST_EACH_SAFE (struct approval, approval, &approvals->all)
        release(approval);
    free(approvals);
}

static const char *subject(const struct approval *approval)
{
    return approval->answered ? approval->arguments : approval->tool;
}

static struct caller *caller_at_top(const struct call *call)
{
    return call->parent ? call->parent->caller : call->caller;
}

/* Returns the call, which no longer waits. */
static struct call *detach(struct approval *approval)
{
    struct call *call = TAKE(approval->call);
    struct caller *caller = caller_at_top(call);

    if (call->parent && !approval->answered)
        call_hold_clock(call->parent, false);
    if (approval->asked && caller && caller->withdraw)
        caller->withdraw(caller, approval->id);
    return call;
}

static void proceed(struct call *call, bool approved, const char *by, const char *rule)
{
    struct session *session = call->session;
    struct verdict now = profile_judge(session->profile, call->tool, call->name, call->arguments,
                                       call->parent != NULL);
    int recorded = env_event(session->env, "policy", session->id, call->run, "%s %s by %s",
                             call->name, approved ? "approved" : "denied", by);
    if (!approved)
        result_fail(&call->result, STATUS_DENIED, "Denied by %s, who was asked because of %s", by,
                    rule);
    else if (session->withdrawn || now.action == ACTION_DENY)
        result_fail(&call->result, STATUS_DENIED, "The config has changed meanwhile: %s",
                    session->withdrawn ? session->withdrawn : now.rule);
    else if (recorded < 0)
        result_fail(&call->result, STATUS_ERROR,
                    "Nothing was run, because the approval cannot be put on record");
    if (call->result.status == STATUS_SUCCESS)
        call->tool->start(call);
    else
        call_finish(call);
}

static double command_line_wait(const struct approvals *approvals)
{
    return settings_number(approvals->env->config->settings, "approval_timeout");
}

static void miss(struct approval *approval)
{
    approval->state = STATE_MISSED;
    timer_start(approval->timer, strlen(approval->arguments) > KEPT_MAX ? 60 : RETRY_WINDOW);
}

static void on_timer(void *context)
{
    struct approval *approval = context;
    if (approval->state != STATE_WAITING) {
        release(approval);
        return;
    }
    struct call *call = detach(approval);
    env_event(approval->owner->env, "policy", approval->session, approval->run,
              "%s denied: nobody answered in time", subject(approval));
    miss(approval);
    if (approval->answered) {
        approval->answered(approval->context, APPROVAL_UNANSWERED);
        return;
    }
    result_fail(&call->result, STATUS_DENIED,
                "Denied: %s asks for a person's approval, and none came in %.0fs. To allow it, the "
                "user runs `sandboxctl approvals approve %" PRId64 "`; then send the same call "
                "again, with exactly the same arguments.",
                approval->rule, clock_now() - approval->since, approval->id);
    call_finish(call);
}

static void on_stop(struct call *call)
{
    struct approval *approval = call->work;
    detach(approval);
    release(approval);
    call_finish(call);
}

static size_t weight(const struct json *value)
{
    size_t total = json_length(value);
    JSON_FOREACH (item, value)
        total += weight(item);
    return total;
}

static int compare_members(const void *left, const void *right)
{
    const struct json *a = *(const struct json *const *)left;
    const struct json *b = *(const struct json *const *)right;
    return weight(a) != weight(b) ? (weight(a) > weight(b) ? 1 : -1)
                                  : strcmp(json_key(a), json_key(b));
}

/* With its members sorted, so that their order does not make a retry another call. The short ones
 * come first, so that a file's content does not hide its path when the text is cut. */
static char *canonical_text(const struct json *arguments)
{
    size_t count = 0;
    autofree const struct json **members = mem_resize(NULL, json_length(arguments), sizeof(void *));
    JSON_FOREACH (member, arguments)
        members[count++] = member;
    qsort(members, count, sizeof(void *), compare_members);
    autojson struct json *sorted = json_new_object();
    for (size_t i = 0; i < count; i++)
        json_add(sorted, json_key(members[i]), json_copy(members[i]));
    return json_text(sorted);
}

static struct approval *add(struct approvals *approvals, struct call *call, const char *tool,
                            const char *arguments, const char *rule)
{
    const char *folder = call->profile->spec->workspace_folder;
    struct approval *approval = mem_alloc(sizeof *approval);
    *approval = (struct approval){
        .owner = approvals,
        .id = call->run,
        .run = call->run,
        .timer = timer_new(approvals->env->site.loop, on_timer, approval),
        .since = clock_now(),
        .session = call->session->id,
        .uid = call->session->identity.uid,
        .tool = mem_strdup(tool),
        .place = mem_printf("profile %s%s%s", call->profile->name, folder ? ", folder " : "",
                            folder ? folder : ""),
        .arguments = mem_strdup(arguments),
        .rule = mem_strdup(rule),
    };
    TAILQ_INSERT_TAIL(&approvals->all, approval, link);
    return approval;
}

static struct approval *find_same(const struct approval *wanted, enum state state)
{
    LIST_EACH (struct approval, other, &wanted->owner->all)
        if (other->state == state && other->uid == wanted->uid &&
            text_equal(other->tool, wanted->tool) && text_equal(other->place, wanted->place) &&
            text_equal(other->arguments, wanted->arguments))
            return other;
    return NULL;
}

/* Forgets the user's oldest missed question if that makes room. */
static bool has_room(const struct approval *newest)
{
    size_t count = 0;
    struct approval *oldest = NULL;
    LIST_EACH (struct approval, other, &newest->owner->all) {
        count += other->uid == newest->uid;
        if (!oldest && other->uid == newest->uid && other->state == STATE_MISSED)
            oldest = other;
    }
    if (count > PER_USER_MAX && oldest)
        release(oldest);
    return count <= PER_USER_MAX || oldest;
}

static void wait_for_command_line(struct approval *approval)
{
    struct call *call = approval->call;
    autofree char *waiting =
        mem_printf("Waiting for approval%s%s: sandboxctl approvals approve %" PRId64,
                   approval->answered ? " of " : "", approval->answered ? approval->arguments : "",
                   approval->id);
    timer_start(approval->timer, command_line_wait(approval->owner));
    call_progress(call->parent ? call->parent : call, waiting);
}

static void put_question(struct approval *approval)
{
    env_event(approval->owner->env, "policy", approval->session, approval->run,
              "%s waits for approval because of %s", subject(approval), approval->rule);
    struct caller *caller = caller_at_top(approval->call);
    if (caller && caller->ask) {
        timer_start(approval->timer, CLIENT_WAIT);
        caller->ask(caller);
    } else {
        wait_for_command_line(approval);
    }
}

void approvals_seek(struct call *call, const char *rule)
{
    static const struct call_ops ops = {.stop = on_stop};
    struct approvals *approvals = call->session->services->approvals;
    autofree char *arguments = canonical_text(call->arguments);
    struct approval *approval = add(approvals, call, call->name, arguments, rule);
    struct approval *grant = find_same(approval, STATE_GRANTED);
    if (grant || !has_room(approval)) {
        autofree char *by = grant ? TAKE(grant->granted_by) : NULL;
        if (grant)
            release(grant);
        release(approval);
        proceed(call, by != NULL, by ? by : "sandboxd, as too many calls wait for approval", rule);
        return;
    }
    approval->call = call;
    call_begin(call, CALL_AWAITING_APPROVAL, &ops, approval);
    if (call->parent)
        call_hold_clock(call->parent, true);
    put_question(approval);
}

static struct approval *add_host(struct approvals *approvals, struct call *call, const char *host)
{
    const struct profile *profile = call->profile;
    const char *folder = profile->spec->workspace_folder;
    struct approval *approval = add(approvals, call, "network", host, "network.ask");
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
    struct approval *missed = find_same(approval, STATE_MISSED);
    if (missed)
        release(missed);
    struct approval *grant = find_same(approval, STATE_GRANTED);
    if (grant) {
        env_event(approvals->env, "policy", approval->session, approval->run,
                  "%s approved once by %s", host, grant->granted_by);
        release(grant);
        release(approval);
        return APPROVAL_ONCE;
    }
    if (!has_room(approval)) {
        release(approval);
        return APPROVAL_NOT_ASKED;
    }
    approval->call = call;
    approval->answered = answered;
    approval->context = context;
    *pending = approval;
    put_question(approval);
    return APPROVAL_PENDING;
}

void approvals_withdraw_host(struct approval *approval, bool stays_listed)
{
    detach(approval);
    if (stays_listed)
        miss(approval);
    else
        release(approval);
}

static struct approval *find(const struct approvals *approvals, int64_t id)
{
    LIST_EACH (struct approval, approval, &approvals->all)
        if (approval->id == id)
            return approval;
    return NULL;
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

/* A yes that cannot be stored still holds for the call that waits. */
static int decide_host(struct approval *approval, enum approval_answer answer, const char *by,
                       struct error *err)
{
    struct error why;
    int result = answer == APPROVAL_WORKSPACE ? allow_for_workspace(approval, &why) : 0;
    if (result < 0) {
        error_set(err, -result, "%s is not allowed for the workspace: %s", subject(approval),
                  why.text);
        if (!approval->call)
            return result;
        session_notice(approval->call->session, "%s is allowed for this call only: %s.",
                       subject(approval), why.text);
        answer = APPROVAL_ONCE;
    }
    env_event(approval->owner->env, "policy", approval->session, approval->run, "%s %s by %s",
              subject(approval),
              answer == APPROVAL_NO     ? "denied"
              : answer == APPROVAL_ONCE ? "approved once"
                                        : "approved for the workspace",
              by);
    approval_answered *answered = approval->call ? approval->answered : NULL;
    void *context = approval->context;
    if (answered)
        detach(approval);
    release(approval);
    if (answered)
        answered(context, answer);
    return result < 0 ? result : answered != NULL;
}

int approvals_decide(struct approvals *approvals, int64_t id, int64_t uid,
                     enum approval_answer answer, const char *by, struct error *err)
{
    struct approval *approval = find(approvals, id);
    if (!approval || (uid >= 0 && approval->uid != uid))
        return error_set(err, ENOENT,
                         "no call %" PRId64 " needs approval; `sandboxctl approvals` lists them",
                         id);
    if (answer == APPROVAL_WORKSPACE && !approval->answered)
        return error_set(err, EINVAL, "%" PRId64 " is a call, which can only be approved once", id);
    if (answer == APPROVAL_WORKSPACE || (approval->answered && approval->state == STATE_WAITING))
        return decide_host(approval, answer, by, err);
    bool approved = answer == APPROVAL_ONCE;
    if (approval->state == STATE_WAITING) {
        struct call *call = detach(approval);
        autofree char *rule = TAKE(approval->rule);
        release(approval);
        call_set_state(call, CALL_SCREENING);
        proceed(call, approved, by, rule);
        return 1;
    }
    env_event(approvals->env, "policy", approval->session, approval->run,
              "one retry of %s %s by %s", subject(approval), approved ? "approved" : "denied", by);
    if (approved) {
        approval->state = STATE_GRANTED;
        mem_replace(&approval->granted_by, by);
        timer_start(approval->timer, RETRY_WINDOW);
    } else {
        release(approval);
    }
    return 0;
}

void approvals_fall_back(struct approvals *approvals, int64_t id, const char *why)
{
    struct approval *approval = find(approvals, id);
    if (!approval || approval->state != STATE_WAITING)
        return;
    env_event(approvals->env, "policy", approval->session, approval->run,
              "%s waits for sandboxctl, because %s", subject(approval), why);
    wait_for_command_line(approval);
}

/* A person must know when they have not been shown everything. */
static char *shown_arguments(const struct approval *approval)
{
    size_t length = strlen(approval->arguments);
    size_t shown = utf8_floor(approval->arguments, length, SHOWN_MAX);
    struct buf text = {0};
    text_add_inert(&text, approval->arguments, shown, false);
    if (shown < length)
        buf_printf(&text, " [and %zu more bytes: see `sandboxctl audit show %" PRId64 "`]",
                   length - shown, approval->id);
    return buf_take(&text);
}

static char *message_of(const struct approval *approval)
{
    if (approval->answered)
        return mem_printf("Allow the sandbox to connect to %s?\n\nIts code could then send that "
                          "host whatever it can read. It runs in %s. \"once\" lasts until this "
                          "call ends.",
                          approval->arguments, approval->place);
    autofree char *arguments = shown_arguments(approval);
    autobuf struct buf tool = {0};
    text_add_inert(&tool, approval->tool, strlen(approval->tool), false);
    return mem_printf("Allow this call of %s, once?\n\n%s\n\nIt runs in %s. You are asked "
                      "because of %s.",
                      buf_text(&tool), arguments, approval->place, approval->rule);
}

bool approvals_take_question(struct approvals *approvals, const struct call *call,
                             struct approval_question *question)
{
    LIST_EACH (struct approval, approval, &approvals->all) {
        const struct call *waiting = approval->call;
        if (!waiting || approval->asked || (waiting != call && waiting->parent != call))
            continue;
        approval->asked = true;
        *question = (struct approval_question){approval->id, message_of(approval),
                                               approval->answered != NULL};
        return true;
    }
    return false;
}

struct json *approvals_describe(const struct approvals *approvals, int64_t uid)
{
    static const char *const states[] = {"waiting", "timed out", "approved for a retry"};
    struct json *rows = json_new_array();
    LIST_EACH (struct approval, approval, &approvals->all) {
        if (uid >= 0 && approval->uid != uid)
            continue;
        autofree char *arguments = shown_arguments(approval);
        struct json *row = json_append(rows, json_new_object());
        json_set_int(row, "id", approval->id);
        json_set_string(row, "state", states[approval->state]);
        json_set_int(row, "session", approval->session);
        json_set_int(row, "uid", approval->uid);
        json_set_int(row, "seconds", (int64_t)(clock_now() - approval->since));
        json_set_string(row, "tool", approval->tool);
        json_set_string(row, "arguments", arguments);
        json_set_string(row, "place", approval->place);
        json_set_string(row, "rule", approval->rule);
    }
    return rows;
}
