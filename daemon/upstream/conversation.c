#include "daemon/upstream/conversation.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"

#define ERROR_MAX       (4 * KIB)
#define ERROR_CODE_LEAD " (MCP error "

struct conversation {
    struct question handshake;
    struct question subscription;
    struct transport *transport;
    TAILQ_HEAD(, question) questions;
    int64_t last_id;
    char *refusal; /* of "initialize" */
    bool renewing; /* the handshake is not the first */
    struct json *capabilities;
    const struct conversation_handlers *handlers; /* NULL while it is being closed */
    void *context;
};

static void tell(struct conversation *conversation, struct json *message)
{
    conversation->transport->kind->send(conversation->transport, message, NULL, NULL);
    json_free(message);
}

int conversation_ask(struct conversation *conversation, struct question *question,
                     const char *method, struct json *params, const struct json *schema,
                     struct error *err)
{
    struct transport *transport = conversation->transport;
    if (transport->revision && transport->revision->stateless) {
        struct json *meta = json_set(params, "_meta", json_new_object());
        json_set_string(meta, REVISION_META_VERSION, transport->revision->name);
        json_set(meta, REVISION_META_CAPABILITIES, json_new_object());
        json_set(meta, REVISION_META_CLIENT, revision_own_info());
    }
    autojson struct json *id = json_new_int(++conversation->last_id);
    autojson struct json *message = jsonrpc_request(id, method, params);
    int result = transport->kind->send(transport, message, schema, err);
    if (result < 0)
        return result;
    question->conversation = conversation;
    question->id = conversation->last_id;
    TAILQ_INSERT_TAIL(&conversation->questions, question, link);
    return 0;
}

/* Returns true if the transport has told the server that no answer is wanted. */
static bool detach(struct question *question, bool answered)
{
    struct conversation *conversation = TAKE(question->conversation);
    struct transport *transport = conversation->transport;
    TAILQ_REMOVE(&conversation->questions, question, link);
    return transport->kind->forget && transport->kind->forget(transport, question->id, answered);
}

void conversation_withdraw(struct question *question)
{
    struct conversation *conversation = question->conversation;
    if (!conversation || detach(question, false))
        return;
    struct json *params = json_new_object();
    json_set_int(params, "requestId", question->id);
    tell(conversation, jsonrpc_request(NULL, "notifications/cancelled", params));
}

/* Takes over `result`. */
static void settle(struct conversation *conversation, int64_t id, struct json *result,
                   const char *error)
{
    LIST_EACH (struct question, question, &conversation->questions) {
        if (question->id == id) {
            detach(question, true);
            question->answered(question, result, error);
            return;
        }
    }
    json_free(result);
}

static void take_response(struct conversation *conversation, struct json *response)
{
    int64_t id = json_get_int(response, "id", 0);
    const char *message = jsonrpc_error_message(response);
    if (!message && json_type(json_get(response, "result")) == JSON_OBJECT) {
        settle(conversation, id, json_take(response, "result"), NULL);
        return;
    }
    autofree char *words = message
                               ? mem_printf("%.65536s" ERROR_CODE_LEAD "%" PRId64 ")", message,
                                            json_get_int(json_get(response, "error"), "code", 0))
                               : mem_strdup("its result is not a JSON object");
    autobuf struct buf error = {0};
    secrets_redact(conversation->transport->definition->secrets, &error, words, strlen(words));
    buf_truncate(&error, utf8_floor(buf_text(&error), error.length, ERROR_MAX));
    settle(conversation, id, NULL, buf_text(&error));
}

/* We declare no capabilities, but some servers ask for roots all the same, and wait. */
static struct json *respond(const struct json *id, const char *method)
{
    if (!text_equal(method, "ping") && !text_equal(method, "roots/list"))
        return jsonrpc_error(id, JSONRPC_METHOD_NOT_FOUND,
                             "Method not found: sandboxd has no model or user to ask");
    struct json *result = json_new_object();
    json_set(result, "roots", text_equal(method, "ping") ? NULL : json_new_array());
    return jsonrpc_result(id, result);
}

static void on_message(void *context, struct json *message)
{
    struct conversation *conversation = context;
    const char *method = json_get_string(message, "method");
    enum jsonrpc_kind kind = jsonrpc_classify(message, NULL);
    if (kind == JSONRPC_RESPONSE)
        take_response(conversation, message);
    else if (kind == JSONRPC_REQUEST)
        tell(conversation, respond(jsonrpc_id(message), method));
    else if (text_equal(method, "notifications/tools/list_changed"))
        conversation->handlers->tools_changed(conversation->context);
}

static void on_failed(void *context, int64_t id, const char *why)
{
    settle(context, id, NULL, why);
}

static void on_lost(void *context, const char *why)
{
    struct conversation *conversation = context;
    conversation->handlers->lost(conversation->context, why);
}

static void become_ready(struct conversation *conversation, struct json *result)
{
    struct transport *transport = conversation->transport;
    json_free(conversation->capabilities);
    conversation->capabilities = json_take(result, "capabilities");
    if (transport->kind->settled)
        transport->kind->settled(transport);
    if (conversation->renewing)
        conversation->handlers->renewed(conversation->context);
    else
        conversation->handlers->ready(conversation->context);
}

static void on_discovered(struct question *question, struct json *answer, const char *error)
{
    struct conversation *conversation = (struct conversation *)question;
    autojson struct json *result = answer;
    if (!conversation->handlers)
        return;
    JSON_FOREACH (name, json_get(result, "supportedVersions")) {
        const struct revision *revision = revision_find(json_string(name));
        if (revision && revision->stateless) {
            conversation->transport->revision = revision;
            become_ready(conversation, result);
            return;
        }
    }
    autofree char *why =
        text_equal(error, conversation->refusal)
            ? mem_strdup(error)
            : mem_printf("to initialize it said: %s; and to server/discover: %s",
                         conversation->refusal, error ? error : "no revision that sandboxd speaks");
    on_lost(conversation, why);
}

static void discover(struct conversation *conversation, const char *refusal)
{
    struct error err;
    conversation->refusal = mem_strdup(refusal);
    conversation->transport->revision = revision_newest(true);
    conversation->handshake.answered = on_discovered;
    if (conversation_ask(conversation, &conversation->handshake, "server/discover",
                         json_new_object(), NULL, &err) < 0)
        on_lost(conversation, err.text);
}

static void on_initialized(struct question *question, struct json *answer, const char *error)
{
    struct conversation *conversation = (struct conversation *)question;
    autojson struct json *result = answer;
    const struct revision *revision = revision_find(json_get_string(result, "protocolVersion"));
    if (!conversation->handlers)
        return;
    if (!revision || revision->stateless) {
        const char *refusal = error ? error : "a revision that sandboxd does not speak";
        autofree char *why = mem_printf("it ended our session, and opened no new one: %s", refusal);
        if (conversation->renewing)
            on_lost(conversation, why);
        else
            discover(conversation, refusal);
        return;
    }
    conversation->transport->revision = revision;
    tell(conversation, jsonrpc_request(NULL, "notifications/initialized", NULL));
    become_ready(conversation, result);
}

/* Try initialize first: a stateless server refuses it at once, whereas servers of earlier revisions
 * ignore server/discover, or exit. */
static int initialize(struct conversation *conversation, struct error *err)
{
    struct json *params = json_new_object();
    json_set_string(params, "protocolVersion", revision_newest(false)->name);
    json_set(params, "capabilities", json_new_object());
    json_set(params, "clientInfo", revision_own_info());
    conversation->handshake.answered = on_initialized;
    return conversation_ask(conversation, &conversation->handshake, "initialize", params, NULL,
                            err);
}

static void on_expired(void *context)
{
    struct conversation *conversation = context;
    struct error err;
    conversation->renewing = true;
    if (conversation->handshake.conversation) /* a question cannot be asked twice at once */
        on_lost(conversation, "it ended our session before the handshake was over");
    else if (initialize(conversation, &err) < 0)
        on_lost(conversation, err.text);
}

static void on_subscription_end(struct question *question, struct json *result, const char *error)
{
    struct conversation *conversation = CONTAINER_OF(question, struct conversation, subscription);
    json_free(result);
    if (conversation->handlers) /* the tools could now change unnoticed */
        conversation->handlers->tools_changed(conversation->context);
}

void conversation_watch_tools(struct conversation *conversation)
{
    const struct json *tools = json_get(conversation->capabilities, "tools");
    if (!conversation->transport->revision->stateless || conversation->subscription.conversation ||
        !json_true(json_get(tools, "listChanged")))
        return;
    struct json *params = json_new_object();
    json_set_bool(json_set(params, "notifications", json_new_object()), "toolsListChanged", true);
    conversation->subscription.answered = on_subscription_end;
    conversation_ask(conversation, &conversation->subscription, "subscriptions/listen", params,
                     NULL, NULL);
}

struct conversation *conversation_open(const struct transport_env *env,
                                       const struct transport_user *user,
                                       struct definition *definition,
                                       const struct conversation_handlers *handlers, void *context,
                                       struct error *err)
{
    static const struct transport_handlers own = {
        .message = on_message, .failed = on_failed, .expired = on_expired, .lost = on_lost};
    const struct transport_kind *kind = definition->confinement ? env->sandboxed
                                        : definition->url       ? &transport_http
                                                                : &transport_stdio;
    struct conversation *conversation = mem_alloc(sizeof *conversation);
    TAILQ_INIT(&conversation->questions);
    conversation->handlers = handlers;
    conversation->context = context;
    struct transport model = {kind,
                              env->loop,
                              env->http,
                              definition,
                              &own,
                              conversation,
                              .sessions = env->sessions,
                              .user = user};
    conversation->transport = kind->open(&model, err);
    if (conversation->transport && initialize(conversation, err) == 0)
        return conversation;
    conversation_close(conversation, NULL);
    return NULL;
}

void conversation_close(struct conversation *conversation, const char *why)
{
    if (!conversation)
        return;
    conversation->handlers = NULL;
    while (!TAILQ_EMPTY(&conversation->questions))
        settle(conversation, TAILQ_FIRST(&conversation->questions)->id, NULL, why);
    if (conversation->transport)
        conversation->transport->kind->close(conversation->transport);
    json_free(conversation->capabilities);
    free(conversation->refusal);
    free(conversation);
}

char *conversation_explain_silence(const struct conversation *conversation)
{
    const struct transport *transport = conversation->transport;
    autofree char *words =
        transport->kind->diagnostics ? transport->kind->diagnostics(transport) : NULL;
    return mem_printf("it did not answer%s", words ? words : "");
}

bool conversation_is_refusal(const char *error)
{
    return strstr(error, ERROR_CODE_LEAD) != NULL;
}

const char *conversation_ending(const struct conversation *conversation)
{
    const struct transport *transport = conversation->transport;
    return transport->kind->ending ? transport->kind->ending(transport) : NULL;
}

bool conversation_is_busy(const struct conversation *conversation)
{
    LIST_EACH (struct question, question, &conversation->questions)
        if (question != &conversation->subscription)
            return true;
    return false;
}

bool conversation_has_tools(const struct conversation *conversation)
{
    return json_get(conversation->capabilities, "tools") != NULL;
}

const struct revision *conversation_revision(const struct conversation *conversation)
{
    return conversation->transport->revision;
}
