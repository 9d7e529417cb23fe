#include "daemon/mcp/request.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/offload.h"
#include "base/text.h"
#include "base/timer.h"
#include "proto/hello.h"

#define PROGRESS_INTERVAL 1.0 /* seconds */
#define STATE_LIFETIME    600.0

struct request *request_new(struct mcp *mcp, const struct json *id, struct batch *batch)
{
    struct request *request = mem_alloc(sizeof *request);
    request->mcp = mcp;
    request->batch = batch;
    request->id = json_copy(id);
    request->revision = mcp->handshake ? mcp->handshake : revision_newest(false);
    request->can_elicit = mcp->can_elicit;
    if (batch)
        batch->open++;
    TAILQ_INSERT_TAIL(&mcp->requests, request, link);
    return request;
}

void request_deliver(struct mcp *mcp, struct batch *batch, struct json *response)
{
    if (batch) {
        json_append(batch->answers, response);
        if (--batch->open)
            return;
        response = json_length(batch->answers) ? TAKE(batch->answers) : NULL;
        json_free(batch->answers);
        free(batch);
    }
    if (response)
        mcp->sink->send(mcp->sink, response);
}

static void end(struct request *request, struct json *response)
{
    TAILQ_REMOVE(request->resume_token ? &request->mcp->suspended : &request->mcp->requests,
                 request, link);
    request_deliver(request->mcp, request->batch, response);
    timer_free(request->ticker);
    json_free(request->progress_token);
    json_free(request->id);
    free(request->waiting_for);
    timer_free(request->later);
    json_free(request->arguments);
    json_free(request->held);
    free(request->resume_token);
    offload_abandon(request->listing.reader);
    profile_unref(request->listing.profile);
    free(request);
}

static struct json *respond(const struct request *request, struct json *result)
{
    if (request->revision->stateless) {
        if (!json_get(result, "resultType"))
            json_set_string(result, "resultType", "complete");
        json_set(json_set(result, "_meta", json_new_object()), REVISION_META_SERVER,
                 revision_own_info());
    }
    return jsonrpc_result(request->id, result);
}

void request_answer(struct request *request, struct json *result)
{
    end(request, respond(request, result));
}

void request_refuse(struct request *request, int code, struct json *data, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *message = mem_vprintf(format, args);
    va_end(args);
    struct json *response = jsonrpc_error(request->id, code, message);
    json_set(json_edit(response, "error"), "data", data);
    end(request, response);
}

void request_cancel(struct request *request, const char *reason)
{
    call_abandon(&request->caller, reason);
    request->mcp->sink->answered(request->mcp->sink, true);
    end(request, NULL);
}

static void tick(void *context)
{
    struct request *request = context;
    struct call *call = request->caller.call;
    timer_start(request->ticker, PROGRESS_INTERVAL);
    if (request->mcp->sink->is_behind(request->mcp->sink))
        return;
    const char *doing = call->result.runtime ? "Running" : "Waiting";
    if (request->waiting_for && !call->result.runtime)
        doing = request->waiting_for;
    autofree char *message = mem_printf("%s (%.0fs)", doing, clock_now() - request->started);

    struct json *params = json_new_object();
    json_set(params, "progressToken", json_copy(request->progress_token));
    json_set_int(params, "progress", ++request->ticks);
    json_set_string(params, "message", message);
    request->mcp->sink->send(request->mcp->sink,
                             jsonrpc_request(NULL, "notifications/progress", params));
}

static void report_progress(struct request *request, const struct json *token)
{
    if (!json_scalar(token) || json_length(token) > JSONRPC_ID_MAX)
        return;
    request->progress_token = json_copy(token);
    request->started = clock_now();
    request->ticker = timer_new(request->mcp->session->env->loop, tick, request);
    timer_start(request->ticker, PROGRESS_INTERVAL);
}

static void on_done(struct caller *caller, const struct call *call)
{
    struct request *request = (struct request *)caller;
    request->mcp->sink->answered(request->mcp->sink, call->result.duration >= 0);
    enum render_style style = request->mcp->style;
    if (style == RENDER_FOR_AGENT)
        style = render_style_for_client(call->session->client);
    struct json *result = render_result(call, style);
    if (request->resume_token)
        request->held = result;
    else
        request_answer(request, result);
}

static void on_later(void *context)
{
    struct request *request = context;
    if (request->resume_token)
        request_cancel(request, "The client did not come back with an answer");
    else
        request->caller.ask(&request->caller);
}

void request_ask_later(struct request *request)
{
    timer_start(request->later, 0);
}

void request_suspend(struct request *request, struct json *result)
{
    struct mcp *mcp = request->mcp;
    struct buf state = {0};
    text_add_random(&state, 16);
    request->resume_token = buf_take(&state);
    json_set_string(result, "requestState", request->resume_token);
    request_deliver(mcp, TAKE(request->batch), respond(request, result));

    TAILQ_REMOVE(&mcp->requests, request, link);
    TAILQ_INSERT_TAIL(&mcp->suspended, request, link);
    timer_free(TAKE(request->ticker));
    if (!request->later) {
        request->later = timer_new(mcp->session->env->loop, on_later, request);
        request->tool = request->caller.call->tool;
        request->arguments = json_copy(request->caller.call->arguments);
    }
    timer_start(request->later, STATE_LIFETIME);
    mcp->sink->answered(mcp->sink, false);
}

bool request_resume(struct request *request, struct request *retry,
                    const struct json *progress_token)
{
    struct mcp *mcp = request->mcp;
    TAILQ_REMOVE(&mcp->suspended, request, link);
    TAILQ_INSERT_TAIL(&mcp->requests, request, link);
    free(TAKE(request->resume_token));
    json_free(request->id);
    request->id = TAKE(retry->id);
    request->batch = TAKE(retry->batch);
    json_free(TAKE(request->progress_token));
    if (request->caller.call)
        report_progress(request, progress_token);
    end(retry, NULL);
    if (!request->held)
        return true;
    request_answer(request, TAKE(request->held));
    return false;
}

static void on_progress(struct caller *caller, const char *message)
{
    struct request *request = (struct request *)caller;
    bool first = !request->waiting_for;
    mem_replace(&request->waiting_for, message);
    if (first && request->ticker)
        tick(request);
}

static bool on_output(struct caller *caller, bool is_stderr, const char *data, size_t length)
{
    struct mcp_sink *sink = ((struct request *)caller)->mcp->sink;
    autobuf struct buf encoded = {0};
    base64_encode(&encoded, data, length);
    struct json *params = json_new_object();
    json_set_string(params, is_stderr ? "stderr" : "stdout", buf_text(&encoded));
    sink->send(sink, jsonrpc_request(NULL, HELLO_OUTPUT, params));
    return !sink->is_behind(sink);
}

static void on_want_stdin(struct caller *caller)
{
    struct mcp_sink *sink = ((struct request *)caller)->mcp->sink;
    sink->send(sink, jsonrpc_request(NULL, HELLO_WANT_INPUT, NULL));
}

void request_call(struct request *request, const struct tool *tool, struct json *arguments,
                  const struct json *progress_token)
{
    request->caller.done = on_done;
    request->caller.progress = on_progress;
    request->caller.output = request->mcp->style == RENDER_STREAMED ? on_output : NULL;
    request->caller.want_stdin = request->mcp->streams_input ? on_want_stdin : NULL;
    request->caller.is_agent =
        request->mcp->session->hello->is_agent_shell ||
        (!request->mcp->streams_input &&
         (request->mcp->style == RENDER_FOR_AGENT || request->mcp->style == RENDER_TEXT));
    report_progress(request, progress_token);
    dispatch_call(request->mcp->session,
                  &(struct call_request){.tool = tool, .arguments = arguments}, &request->caller);
}

static bool on_raw_output(struct caller *caller, bool is_stderr, const char *data, size_t length)
{
    struct mcp_sink *sink = ((struct request *)caller)->mcp->sink;
    if (!is_stderr)
        sink->send_block(sink, data, length);
    return !sink->is_behind(sink);
}

/* The call has started, so there is no more progress to report. */
static void on_want_block(struct caller *caller)
{
    timer_free(TAKE(((struct request *)caller)->ticker));
    on_want_stdin(caller);
}

void request_attach(struct request *request, const struct call_request *call)
{
    request->caller = (struct caller){.done = on_done,
                                      .progress = on_progress,
                                      .output = on_raw_output,
                                      .want_stdin = on_want_block};
    report_progress(request, request->id);
    dispatch_call(request->mcp->session, call, &request->caller);
}
