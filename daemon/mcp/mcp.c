#include "daemon/mcp/mcp.h"

#include <errno.h>
#include <signal.h>

#include "base/base64.h"
#include "base/text.h"
#include "daemon/mcp/attach.h"
#include "daemon/mcp/copy.h"
#include "daemon/mcp/elicit.h"
#include "daemon/mcp/methods.h"
#include "proto/attach.h"
#include "proto/hello.h"

#define BATCH_MAX 256

struct mcp *mcp_new(struct mcp_sink *sink, struct session *session,
                    const struct client_hello *hello)
{
    const char *asked = hello->revision;
    struct mcp *mcp = mem_alloc(sizeof *mcp);
    mcp->sink = sink;
    mcp->session = session;
    mcp->revision = mcp->handshake = asked ? methods_negotiate(asked) : NULL;
    const char *output = hello->output;
    if (output)
        mcp->style = text_equal(output, "streamed") ? RENDER_STREAMED : RENDER_STRUCTURED;
    mcp->streams_input = hello->streams_input;
    mcp->can_elicit = elicit_is_possible(hello->capabilities);
    mcp->questions = json_new_object();
    TAILQ_INIT(&mcp->requests);
    TAILQ_INIT(&mcp->suspended);
    return mcp;
}

void mcp_free(struct mcp *mcp)
{
    if (!mcp)
        return;
    /* Newest first, so that no queued call is started in the place of one just cancelled. */
    for (struct request *last; (last = TAILQ_LAST(&mcp->requests, request_list)) ||
                               (last = TAILQ_FIRST(&mcp->suspended));)
        request_cancel(last, "The client went away");
    json_free(mcp->questions);
    free(mcp);
}

bool mcp_owes_answers(const struct mcp *mcp)
{
    return mcp && !TAILQ_EMPTY(&mcp->requests);
}

static void refuse(struct mcp *mcp, struct batch *batch, const struct json *id, int code,
                   const char *why)
{
    autofree char *message =
        mem_printf("%s: %s", code == JSONRPC_PARSE_ERROR ? "Parse error" : "Invalid request", why);
    autojson struct json *null = json_new_null();
    bool optional = mcp->revision && mcp->revision->optional_id;
    if (batch)
        batch->open++;
    request_deliver(mcp, batch, jsonrpc_error(id || optional ? id : null, code, message));
}

/* Returns false, having refused the request, if its _meta is invalid. */
static bool read_meta(struct request *request, const struct json *meta)
{
    const struct json *version = json_get(meta, REVISION_META_VERSION);
    const struct json *capabilities = json_get(meta, REVISION_META_CAPABILITIES);
    if (!version && !capabilities)
        return true;
    const struct revision *revision = revision_find(json_string(version));
    if (json_string(version) && !revision) {
        struct json *data = json_new_object();
        json_set(data, "supported", revision_names());
        json_set(data, "requested", json_copy(version));
        request_refuse(request, REVISION_UNSUPPORTED, data, "Unsupported protocol version");
        return false;
    }
    if (!revision || (revision->stateless && json_type(capabilities) != JSON_OBJECT)) {
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL, "Invalid params: _meta lacks %s",
                       revision ? REVISION_META_CAPABILITIES : REVISION_META_VERSION);
        return false;
    }
    request->mcp->revision = request->revision = revision;
    if (revision->stateless)
        request->can_elicit = elicit_is_possible(capabilities);
    session_name_client(request->mcp->session, json_get(meta, REVISION_META_CLIENT));
    return true;
}

static void serve(struct request *request, struct json *message)
{
    struct json *params = json_edit(message, "params");
    if (json_type(params) != JSON_OBJECT && json_type(params) != JSON_NULL)
        request_refuse(request, JSONRPC_INVALID_PARAMS, NULL,
                       "Invalid params: \"params\" must be an object");
    else if (read_meta(request, json_get(params, "_meta")))
        methods_dispatch(request, json_get_string(message, "method"), params);
}

static void cancel(struct mcp *mcp, const struct json *id)
{
    LIST_EACH (struct request, request, &mcp->requests) {
        if (json_equal(request->id, id)) {
            request_cancel(request, "The client cancelled this call");
            return;
        }
    }
}

/* A peer that streams its input makes one call at a time. */
static void take_input(struct mcp *mcp, const struct json *encoded)
{
    struct request *request = TAILQ_FIRST(&mcp->requests);
    autobuf struct buf piece = {0};
    if (request && request->caller.call && json_string(encoded) &&
        base64_decode(&piece, json_string(encoded), json_length(encoded)) == 0 &&
        piece.length <= HELLO_INPUT_MAX)
        call_give_stdin(request->caller.call, buf_text(&piece), piece.length);
}

static void take_signal(struct mcp *mcp, int64_t number)
{
    struct request *request = TAILQ_FIRST(&mcp->requests);
    if (mcp->session->hello->is_agent_shell && request && request->caller.call &&
        (number == SIGINT || number == SIGTERM))
        call_signal(request->caller.call, (int)number);
}

void mcp_take_block(struct mcp *mcp, const struct line *block)
{
    if (!attach_take_block(mcp, block))
        copy_take_block(mcp, block);
}

static void take_message(struct mcp *mcp, struct batch *batch, struct json *message)
{
    struct error err;
    enum jsonrpc_kind kind = jsonrpc_classify(message, &err);
    if (kind == JSONRPC_INVALID)
        refuse(mcp, batch, jsonrpc_id(message), JSONRPC_INVALID_REQUEST, err.text);
    else if (kind == JSONRPC_REQUEST)
        serve(request_new(mcp, jsonrpc_id(message), batch), message);
    else if (kind == JSONRPC_RESPONSE)
        elicit_take_response(mcp, message);
    else if (text_equal(json_get_string(message, "method"), "notifications/cancelled"))
        cancel(mcp, json_get(json_get(message, "params"), "requestId"));
    else if (text_equal(json_get_string(message, "method"), HELLO_INPUT))
        take_input(mcp, json_get(json_get(message, "params"), "stdin"));
    else if (text_equal(json_get_string(message, "method"), HELLO_SIGNAL))
        take_signal(mcp, json_get_int(json_get(message, "params"), "number", 0));
    else if (text_equal(json_get_string(message, "method"), ATTACH_RESIZE))
        attach_resize(mcp, json_get(message, "params"));
}

static void take_batch(struct mcp *mcp, const struct json *messages)
{
    if (!mcp->handshake || !mcp->handshake->batches) {
        refuse(mcp, NULL, NULL, JSONRPC_INVALID_REQUEST,
               "only revision 2025-03-26 has batches; send one message on each line");
        return;
    }
    if (json_length(messages) == 0 || json_length(messages) > BATCH_MAX) {
        refuse(mcp, NULL, NULL, JSONRPC_INVALID_REQUEST, "a batch holds from 1 to 256 messages");
        return;
    }
    struct batch *batch = mem_alloc(sizeof *batch);
    *batch = (struct batch){json_new_array(), 1};
    JSON_FOREACH (item, messages) {
        autojson struct json *message = json_copy(item);
        take_message(mcp, batch, message);
    }
    request_deliver(mcp, batch, NULL);
}

static void refuse_line(struct mcp *mcp, const struct line *line, int code, const char *why)
{
    const struct skim *found = lines_skim(line, &(struct skim){0});
    autojson struct json *id = found->batch ? NULL : skim_id(found);
    refuse(mcp, NULL, id, code, why);
}

bool mcp_receive(struct mcp *mcp, const struct line *line)
{
    autojson struct json *message = NULL;
    struct error err;
    int result = line->overflow ? error_set(&err, E2BIG, "the message is larger than 16 MiB")
                                : json_parse(line->text, line->length, &message, &err);
    if (text_equal(json_get_string(message, "method"), HELLO_END) && !json_get(message, "id")) {
        elicit_give_up(mcp);
        return false;
    }
    if (result < 0)
        refuse_line(mcp, line, result == -EBADMSG ? JSONRPC_PARSE_ERROR : JSONRPC_INVALID_REQUEST,
                    err.text);
    else if (json_type(message) == JSON_ARRAY)
        take_batch(mcp, message);
    else
        take_message(mcp, NULL, message);
    return true;
}
