#include "daemon/run/egress_service.h"

#include "base/clock.h"
#include "daemon/net/service_exchange.h"
#include "daemon/session/dispatch.h"
#include "daemon/upstream/client_env.h"

struct egress_service {
    struct caller caller;
    struct call *parent;
    struct call *call; /* while it is running */
    char *name;
    struct service *service;
    char *fault; /* why the service's headers cannot be filled in, or NULL */
    struct service_exchange *exchange;
    double started;
    int status; /* of the service's response, or 0 */
    const char *outcome;
    struct address address;
    bool has_address;
};

static void finish(struct egress_service *request)
{
    struct call *call = TAKE(request->call);
    call->result.duration = clock_now() - request->started;
    call_finish(call);
}

static void stop(struct call *call)
{
    struct egress_service *request = call->work;
    service_exchange_refuse(request->exchange, HTTP_BAD_GATEWAY, call->result.error);
    finish(request);
}

static void start(struct call *call)
{
    static const struct call_ops ops = {.stop = stop};
    struct egress_service *request = CONTAINER_OF(call->caller, struct egress_service, caller);
    request->call = call;
    request->started = clock_now();
    request->outcome = NULL;
    call_begin(call, CALL_RUNNING, &ops, request);
    service_exchange_send(request->exchange, call->session->env->http, request->service);
}

static const struct tool service_tool = {"service", .traits = TOOL_OPEN_WORLD, .subject = "request",
                                         .start = start};

/* Dispatch judges no call of a server's session, but the rules for a service guard its key. */
static char *why_server_may_not(const struct call_request *inner)
{
    const struct profile *profile = inner->parent->session->profile;
    if (!inner->parent->session->is_server)
        return NULL;
    struct verdict verdict =
        profile_judge(profile, inner->tool, inner->name, inner->arguments, true);
    if (verdict.action == ACTION_ALLOW)
        return NULL;
    return mem_printf("%s was denied to a server in the profile \"%s\" by %s", inner->name,
                      profile->name, verdict.rule);
}

static void on_requested(void *context, const char *summary, const char *problem)
{
    struct egress_service *request = context;
    struct call_request inner = {&service_tool,
                                 request->name,
                                 json_new_object(),
                                 request->parent,
                                 .refusal = problem ? STATUS_INVALID : STATUS_ERROR,
                                 .why = problem ? problem : request->fault};
    json_set_string(inner.arguments, "request", summary);
    autofree char *denial = inner.why ? NULL : why_server_may_not(&inner);
    if (denial) {
        inner.refusal = STATUS_DENIED;
        inner.why = denial;
    }
    request->outcome = "refused";
    if (request->fault)
        session_notice_once(request->parent->session, request->fault);
    dispatch_call(request->parent->session, &inner, &request->caller);
}

static void on_answered(void *context, int status, const char *address)
{
    struct egress_service *request = context;
    request->status = status;
    request->has_address = address && address_parse(address, &request->address);
    buf_printf(&request->call->result.out, "HTTP %d", status);
}

static void on_finished(void *context, const char *failure)
{
    struct egress_service *request = context;
    struct result *result = &request->call->result;
    if (failure) {
        request->outcome = request->status ? "broken" : "failed";
        result_fail(result, STATUS_ERROR, "%s", failure);
    } else if (request->status >= HTTP_BAD_REQUEST) {
        result_fail(result, STATUS_ERROR, "The service answered with status %d", request->status);
    }
    finish(request);
}

/* A call that was never started has yet to be answered. */
static void on_done(struct caller *caller, const struct call *call)
{
    struct egress_service *request = CONTAINER_OF(caller, struct egress_service, caller);
    enum status status = call->result.status;
    if (status != STATUS_SUCCESS)
        service_exchange_refuse(request->exchange,
                                status == STATUS_INVALID  ? HTTP_BAD_REQUEST
                                : status == STATUS_DENIED ? HTTP_FORBIDDEN
                                                          : HTTP_BAD_GATEWAY,
                                call->result.error);
}

static const char *variable_of(const void *context, const char *name)
{
    const struct session *session = context;
    struct client_env client_env =
        client_env_of(identity_is_owner(&session->identity), session->hello->env, NULL, NULL);
    return client_env_secret(&client_env, name);
}

struct egress_service *egress_service_new(struct call *parent, const struct json *entry, int fd)
{
    static const struct service_exchange_handlers handlers = {on_requested, on_answered,
                                                              on_finished};
    struct egress_service *request = mem_alloc(sizeof *request);
    *request = (struct egress_service){
        .caller.done = on_done,
        .parent = parent,
        .name = mem_printf("service/%s", json_key(entry)),
        .service = service_new(entry),
        .exchange = service_exchange_new(parent->session->env->loop, fd, &handlers, request),
        .outcome = "abandoned",
    };
    struct error err;
    if (service_add_headers(request->service, entry, variable_of, parent->session, &err) < 0)
        request->fault =
            mem_printf("The service %s cannot be used: %s.", json_key(entry), err.text);
    return request;
}

void egress_service_free(struct egress_service *request)
{
    if (!request)
        return;
    call_abandon(&request->caller, "The connection was closed before the response had ended");
    service_exchange_free(request->exchange);
    service_free(request->service);
    free(request->fault);
    free(request->name);
    free(request);
}

/* A request that awaits approval ends with the old parent, whose user was asked. */
void egress_service_hand_over(struct egress_service *request, struct call *parent)
{
    request->parent = parent;
    if (request->call)
        request->call->parent = parent;
}

const struct destination *egress_service_place(const struct egress_service *request)
{
    return &request->service->place;
}

bool egress_service_address(const struct egress_service *request, struct address *address)
{
    *address = request->address;
    return request->has_address;
}

const char *egress_service_outcome(const struct egress_service *request)
{
    return request->outcome;
}
