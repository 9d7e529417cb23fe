#include "daemon/mcp/elicit.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "daemon/session/approvals.h"

#define FIELD         "decision"
#define FOR_WORKSPACE "for this workspace"
#define CLIENT_GONE   "the client can no longer answer"

bool elicit_is_possible(const struct json *capabilities)
{
    const struct json *modes = json_get(capabilities, "elicitation");
    return json_type(modes) == JSON_OBJECT && (json_get(modes, "form") || !json_get(modes, "url"));
}

static struct approvals *approvals_of(const struct mcp *mcp)
{
    return mcp->session->services->approvals;
}

/* Some clients accept a form unseen if it has no required field, and some fill a field in with its
 * default or its first choice. So the one field is required, has no default, and starts with no. */
static struct json *form(const struct approval_question *question)
{
    struct json *params = json_new_object();
    json_set_string(params, "message", question->message);
    struct json *schema = json_set(params, "requestedSchema", json_new_object());
    json_set_string(schema, "type", "object");
    json_append(json_set(schema, "required", json_new_array()), json_new_string(FIELD));
    struct json *field =
        json_set(json_set(schema, "properties", json_new_object()), FIELD, json_new_object());
    json_set_string(field, "type", "string");
    json_set_string(field, "title",
                    question->is_about_host ? "Allow this host?" : "Allow this call?");
    struct json *choices = json_set(field, "enum", json_new_array());
    json_append(choices, json_new_string("no"));
    json_append(choices, json_new_string(question->is_about_host ? "once" : "yes"));
    if (question->is_about_host)
        json_append(choices, json_new_string(FOR_WORKSPACE));
    return params;
}

static struct json *id_of(int64_t question)
{
    autofree char *text = mem_printf("approval-%" PRId64, question);
    return json_new_string(text);
}

static void ask_by_result(struct request *request, const struct approval_question *question)
{
    struct json *result = json_new_object();
    json_set_string(result, "resultType", "input_required");
    struct json *input = json_set(json_set(result, "inputRequests", json_new_object()), "approval",
                                  json_new_object());
    json_set_string(input, "method", "elicitation/create");
    json_set(input, "params", form(question));
    json_set_string(json_edit(input, "params"), "mode", "form");
    request->question = question->id;
    request_suspend(request, result);
}

static void ask(struct caller *caller)
{
    struct request *request = (struct request *)caller;
    struct mcp *mcp = request->mcp;
    /* A suspended request asks its next question when it is resumed. */
    while (!request->resume_token && caller->call) {
        struct approval_question question;
        if (!approvals_take_question(approvals_of(mcp), caller->call, &question))
            return;
        autojson struct json *id = id_of(question.id);
        if (request->revision->stateless) {
            ask_by_result(request, &question);
        } else if (!mcp->sink->is_reading(mcp->sink)) {
            approvals_fall_back(approvals_of(mcp), question.id, CLIENT_GONE);
        } else {
            json_set_int(mcp->questions, json_string(id), question.id);
            mcp->sink->send(mcp->sink, jsonrpc_request(id, "elicitation/create", form(&question)));
        }
        free(question.message);
    }
}

static void withdraw(struct caller *caller, int64_t question)
{
    struct mcp *mcp = ((struct request *)caller)->mcp;
    autojson struct json *id = id_of(question);
    autojson struct json *open = json_take(mcp->questions, json_string(id));
    if (!open)
        return;
    struct json *params = json_new_object();
    json_set(params, "requestId", TAKE(id));
    mcp->sink->send(mcp->sink, jsonrpc_request(NULL, "notifications/cancelled", params));
}

void elicit_enable(struct request *request)
{
    if (!request->can_elicit)
        return;
    request->caller.ask = ask;
    request->caller.withdraw = withdraw;
}

static enum approval_answer read_choice(const char *choice)
{
    if (text_equal(choice, "yes") || text_equal(choice, "once"))
        return APPROVAL_ONCE;
    if (text_equal(choice, FOR_WORKSPACE))
        return APPROVAL_WORKSPACE;
    return text_equal(choice, "no") ? APPROVAL_NO : APPROVAL_PENDING;
}

static void decide(struct mcp *mcp, int64_t question, const struct json *answer)
{
    const struct session *session = mcp->session;
    const char *action = json_get_string(answer, "action");
    autofree char *by = mem_printf("the user of the client %s (elicitation)",
                                   session->client ? session->client : "without a name");
    const struct json *field = json_get(json_get(answer, "content"), FIELD);
    const char *choice =
        text_equal(action, "accept") && json_is_text(field) ? json_string(field) : NULL;
    enum approval_answer said = text_equal(action, "decline") ? APPROVAL_NO : read_choice(choice);
    if (said == APPROVAL_PENDING ||
        approvals_decide(approvals_of(mcp), question, session->identity.uid, said, by, NULL) ==
            -EINVAL)
        approvals_fall_back(approvals_of(mcp), question,
                            text_equal(action, "cancel")
                                ? "the client cancelled the question"
                                : "the client answered neither yes nor no");
}

void elicit_take_response(struct mcp *mcp, const struct json *response)
{
    /* Only a question that this client was asked, and only once. */
    const char *id = json_get_string(response, "id");
    autojson struct json *open = id ? json_take(mcp->questions, id) : NULL;
    if (open)
        decide(mcp, json_int(open, 0), json_get(response, "result"));
}

void elicit_give_up(struct mcp *mcp)
{
    JSON_FOREACH (open, mcp->questions)
        approvals_fall_back(approvals_of(mcp), json_int(open, 0), CLIENT_GONE);
}

static bool same_arguments(const struct json *a, const struct json *b)
{
    if (json_length(a) != json_length(b))
        return false;
    JSON_FOREACH (member, a)
        if (!json_equal(member, json_get(b, json_key(member))))
            return false;
    return true;
}

void elicit_resume(struct request *retry, const struct tool *tool, struct json *arguments,
                   const struct json *params)
{
    struct mcp *mcp = retry->mcp;
    struct request *request = NULL;
    LIST_EACH (struct request, candidate, &mcp->suspended)
        if (text_equal(candidate->resume_token, json_get_string(params, "requestState")))
            request = candidate;
    if (!request || request->tool != tool || tool_validate(tool, arguments, NULL) < 0 ||
        !same_arguments(request->arguments, arguments)) {
        request_refuse(retry, JSONRPC_INVALID_PARAMS, NULL, "Invalid params: the requestState %s",
                       request ? "belongs to a call with other arguments"
                               : "is unknown, used or expired; send the call without it");
        return;
    }
    int64_t question = request->question;
    const struct json *answer = json_get(json_get(params, "inputResponses"), "approval");
    if (request->held) /* the call has ended, but a yes still covers the next try */
        decide(mcp, question, answer);
    if (!request_resume(request, retry, json_get(json_get(params, "_meta"), "progressToken")))
        return;
    /* Other inner calls may be waiting. They are asked from the loop, since the decision may end
     * this request. */
    request_ask_later(request);
    decide(mcp, question, answer);
}
