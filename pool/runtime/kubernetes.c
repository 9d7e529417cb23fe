/* Kubernetes, through kubectl. A pod is created and watched until it runs; the launcher is then a
 * `kubectl exec` into it. Failures are not cached, so each start tries again. */
#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "pool/runtime/claim.h"
#include "pool/runtime/command.h"
#include "pool/runtime/container.h"
#include "pool/runtime/container_tracker.h"
#include "pool/runtime/pod.h"
#include "pool/runtime/pod_monitor.h"
#include "pool/runtime/pod_state.h"

/* Seconds. */
#define CREATE_TIMEOUT    30.0
#define POD_START_TIMEOUT 600.0 /* which includes pulling the image */
#define DIAGNOSE_TIMEOUT  5.0

/* A namespace of some cluster. */
struct kube_namespace {
    TAILQ_ENTRY(kube_namespace) link;
    struct kubernetes *kubernetes;
    struct strv client; /* kubectl, and the options that select the namespace */
    struct container_tracker *tracker;
    struct pod_monitor *monitor;
};

/* A watch on one pod: until it runs, or to find out why it died. */
struct pod_watch {
    TAILQ_ENTRY(pod_watch) link;
    enum {
        WATCH_CREATING,
        WATCH_STARTING,
        WATCH_DIAGNOSING
    } stage;
    struct kube_namespace *ns;
    char *name;
    struct runtime_waiter *waiter; /* NULL if it gave up during the creation */
    struct command *command;
    struct timer *timer;
    enum pod_state state;
    struct error description;
};

struct kubernetes {
    const struct pool_env *pool_env;
    TAILQ_HEAD(, kube_namespace) namespaces;
    TAILQ_HEAD(, pod_watch) watches;
    bool closing;
};

static void close_unless_busy(void *context)
{
    struct kubernetes *kubernetes = context;
    bool busy = !kubernetes->closing || !TAILQ_EMPTY(&kubernetes->watches);
    LIST_EACH (struct kube_namespace, ns, &kubernetes->namespaces)
        busy |= tracker_is_busy(ns->tracker);
    if (busy)
        return;
    LIST_EACH_SAFE (struct kube_namespace, ns, &kubernetes->namespaces) {
        pod_monitor_free(ns->monitor);
        tracker_free(ns->tracker);
        strv_free(&ns->client);
        free(ns);
    }
    free(kubernetes);
}

static void add_listing(struct strv *arguments, const struct strv *labels)
{
    autofree char *selector = strv_join(labels, ",");
    STRV_ADD(arguments, "get", "pods", "--selector", selector,
             "--output=jsonpath={range .items[*]}{.metadata.name}{\"\\n\"}{end}");
}

static const struct tracker_commands commands = {
    .noun = "pods",
    .add_listing = add_listing,
    .removal = COMMAND_WORDS("delete", "pods", "--wait=false", "--ignore-not-found", "--"),
    .timeout = CREATE_TIMEOUT,
};

static struct kube_namespace *namespace_for_client(struct kubernetes *kubernetes,
                                                   const struct strv *client)
{
    autofree char *wanted = strv_join(client, "\n");
    LIST_EACH (struct kube_namespace, ns, &kubernetes->namespaces) {
        autofree char *known = strv_join(&ns->client, "\n");
        if (text_equal(known, wanted))
            return ns;
    }
    autofree char *digest = text_digest(wanted);
    autofree char *name = mem_printf("kubernetes-%s", digest);
    struct kube_namespace *ns = mem_alloc(sizeof *ns);
    ns->kubernetes = kubernetes;
    strv_extend(&ns->client, client);
    ns->tracker =
        tracker_new(kubernetes->pool_env, name, client, &commands, close_unless_busy, kubernetes);
    /* Two contexts can lead to one namespace, and neither may sweep the other's pods. */
    tracker_add_label(ns->tracker, "sandboxd.client", digest);
    ns->monitor =
        pod_monitor_new(kubernetes->pool_env->loop, &ns->client, tracker_labels(ns->tracker));
    TAILQ_INSERT_TAIL(&kubernetes->namespaces, ns, link);
    return ns;
}

static struct kube_namespace *namespace_for_spec(struct kubernetes *kubernetes,
                                                 const struct spec *spec)
{
    const char *kubectl = spec_text(spec, "kubernetes.kubectl");
    const char *kubeconfig = spec_text(spec, "kubernetes.kubeconfig");
    const char *context = spec_text(spec, "kubernetes.context");
    autofree char *program = kubectl ? paths_absolute(kubectl) : mem_strdup("kubectl");
    autofree char *file = kubeconfig ? paths_absolute(kubeconfig) : NULL;
    autostrv struct strv client = {0};
    STRV_ADD(&client, program);
    if (file)
        strv_printf(&client, "--kubeconfig=%s", file);
    if (context)
        strv_printf(&client, "--context=%s", context);
    strv_printf(&client, "--namespace=%s", spec_text(spec, "kubernetes.namespace"));
    return namespace_for_client(kubernetes, &client);
}

static void sweep_if_due(struct kube_namespace *ns)
{
    if (tracker_needs_sweep(ns->tracker))
        tracker_sweep(ns->tracker);
}

static void run(struct pod_watch *watch, struct command_plan plan)
{
    const struct strv *client = &watch->ns->client;
    autostrv struct strv words = {0};
    strv_extend(&words, client);
    strv_add_all(&words, plan.arguments);
    plan.program = client->items[0];
    plan.arguments = (const char *const *)words.items + 1;
    plan.context = watch;
    watch->command = command_start(watch->ns->kubernetes->pool_env->loop, &plan);
}

/* Ends the watch. With no `failure`, a pod that was starting is launched. */
static void end_watch(struct pod_watch *watch, const char *failure)
{
    struct kubernetes *kubernetes = watch->ns->kubernetes;
    TAILQ_REMOVE(&kubernetes->watches, watch, link);
    command_cancel(watch->command);
    timer_free(watch->timer);
    if (watch->waiter)
        watch->waiter->done(watch->waiter, failure);
    free(watch->name);
    free(watch);
    close_unless_busy(kubernetes);
}

/* Ends the watch, and removes the pod unless it has a launcher to do that. */
static void abandon_pod(struct pod_watch *watch, const char *failure)
{
    if (watch->stage != WATCH_DIAGNOSING)
        tracker_remove(watch->ns->tracker, watch->name, false);
    end_watch(watch, failure);
}

/* The pod is running or has failed, or the wait for that has timed out. */
static void on_timer(void *context)
{
    struct pod_watch *watch = context;
    autofree char *failure = NULL;
    watch->waiter->out_of_memory = watch->state == POD_OUT_OF_MEMORY;
    if (watch->state >= POD_OUT_OF_MEMORY)
        failure = mem_strdup(watch->description.text);
    else if (watch->stage == WATCH_DIAGNOSING && watch->state == POD_RUNNING)
        failure = mem_printf("the connection to its pod broke; the cluster still says that %s, "
                             "which may be down",
                             watch->description.text);
    else if (watch->stage == WATCH_DIAGNOSING)
        failure = mem_strdup("the connection to its pod broke");
    else if (watch->state == POD_UNSCHEDULABLE &&
             strcasestr(watch->description.text, "PersistentVolumeClaim"))
        failure = mem_printf("%s (a kept workspace or a server needs a volume; set the profile's "
                             "\"kubernetes.storage_class\" to a class that can provide one)",
                             watch->description.text);
    else if (watch->state == POD_UNSCHEDULABLE)
        failure = mem_printf("%s (make room, or check the profile's \"kubernetes.node_selector\" "
                             "and requests; \"kubernetes.schedule_timeout\" gives it longer)",
                             watch->description.text);
    else if (watch->state == POD_STARTING)
        failure = mem_printf("its pod had not started after %s; `kubectl get events` says why",
                             units_duration(POD_START_TIMEOUT).text);
    if (failure)
        abandon_pod(watch, failure);
    else
        end_watch(watch, NULL);
}

static void on_pod(void *context, const char *line)
{
    struct pod_watch *watch = context;
    const struct spec *spec = watch->waiter->spec;
    enum pod_state was = watch->state;
    autojson struct json *pod = NULL;
    if (was >= POD_OUT_OF_MEMORY || json_parse(line, strlen(line), &pod, NULL) < 0)
        return;
    watch->state = pod_state_read(pod, spec, &watch->description);
    bool starting = watch->stage == WATCH_STARTING;
    if (watch->state >= (starting ? POD_RUNNING : POD_OUT_OF_MEMORY)) {
        timer_start(watch->timer, 0);
    } else if (starting) {
        double to_schedule =
            json_double(json_get(spec->settings, "kubernetes.schedule_timeout"), 0);
        if (watch->state != was)
            timer_start(watch->timer,
                        watch->state == POD_STARTING ? POD_START_TIMEOUT : to_schedule);
        watch->waiter->progress(watch->waiter, watch->description.text);
    }
}

static void on_watch_ended(void *context, const struct command_result *result)
{
    struct pod_watch *watch = context;
    watch->command = NULL;
    if (watch->state >= POD_OUT_OF_MEMORY)
        return; /* on_timer() is about to report it */
    autofree char *failure =
        strstr(result->error_text, "(NotFound)")
            ? mem_strdup("its pod was deleted or evicted")
            : pod_state_advise(*result->error_text ? result->error_text : "it stopped answering");
    abandon_pod(watch, failure);
}

static void start_watching(struct pod_watch *watch, double seconds)
{
    timer_start(watch->timer, seconds);
    run(watch, (struct command_plan){
                   .arguments = COMMAND_WORDS("get", "pod", watch->name, "--watch",
                                              "--output=jsonpath={@}{\"\\n\"}"),
                   .timeout = 24 * 3600, /* the watch's timer fires first */
                   .dies_with_daemon = true,
                   .line = on_pod,
                   .done = on_watch_ended,
               });
}

static void on_created(void *context, const struct command_result *result)
{
    struct pod_watch *watch = context;
    watch->command = NULL;
    if (result->missing) {
        autofree char *failure =
            mem_printf("%s; install kubectl, or give its path in the profile's "
                       "\"kubernetes.kubectl\"",
                       result->error_text);
        tracker_remove(watch->ns->tracker, watch->name, true);
        end_watch(watch, failure);
    } else if (!result->succeeded || !watch->waiter) {
        autofree char *failure = pod_state_advise(result->error_text);
        abandon_pod(watch, failure);
    } else {
        watch->stage = WATCH_STARTING;
        start_watching(watch, POD_START_TIMEOUT);
        sweep_if_due(watch->ns);
    }
}

static struct pod_watch *watch_new(struct kubernetes *kubernetes, struct runtime_waiter *waiter)
{
    struct pod_watch *watch = mem_alloc(sizeof *watch);
    watch->ns = namespace_for_spec(kubernetes, waiter->spec);
    watch->name = mem_strdup(waiter->name);
    watch->waiter = waiter;
    watch->timer = timer_new(kubernetes->pool_env->loop, on_timer, watch);
    watch->state = POD_STARTING;
    TAILQ_INSERT_TAIL(&kubernetes->watches, watch, link);
    return watch;
}

static void create(struct pod_watch *watch, const char *manifest,
                   void (*done)(void *context, const struct command_result *result))
{
    /* The server validates it. kubectl would first download the whole API's schema. */
    run(watch, (struct command_plan){
                   .arguments = COMMAND_WORDS("create", "--validate=false", "--filename=-"),
                   .input = manifest,
                   .timeout = CREATE_TIMEOUT,
                   .dies_with_daemon = true,
                   .done = done,
               });
}

static void create_pod(struct pod_watch *watch)
{
    autojson struct json *pod =
        pod_manifest(watch->waiter->spec, watch->name, tracker_labels(watch->ns->tracker));
    autofree char *manifest = json_text(pod);
    create(watch, manifest, on_created);
}

static void on_claim_created(void *context, const struct command_result *result)
{
    struct pod_watch *watch = context;
    if (!watch->waiter || !(result->succeeded || strstr(result->error_text, "(AlreadyExists)"))) {
        on_created(watch, result); /* which gives up */
        return;
    }
    claim_set_created(watch->waiter->spec);
    create_pod(watch);
}

static void kubernetes_prepare(void *state, struct runtime_waiter *waiter)
{
    struct pod_watch *watch = watch_new(state, waiter);
    struct container_tracker *tracker = watch->ns->tracker;
    struct error err;
    autofree char *claim = NULL;
    if (claim_prepare(waiter->spec, &watch->ns->client, &claim, &err) < 0 ||
        !tracker_add(tracker, waiter->name, &err))
        end_watch(watch, err.text);
    else if (claim)
        create(watch, claim, on_claim_created);
    else
        create_pod(watch);
}

static void kubernetes_diagnose(void *state, struct runtime_waiter *waiter)
{
    struct pod_watch *watch = watch_new(state, waiter);
    watch->stage = WATCH_DIAGNOSING;
    start_watching(watch, DIAGNOSE_TIMEOUT);
}

static void kubernetes_cancel(void *state, struct runtime_waiter *waiter)
{
    struct kubernetes *kubernetes = state;
    struct pod_watch *watch = TAILQ_FIRST(&kubernetes->watches);
    while (watch->waiter != waiter)
        watch = TAILQ_NEXT(watch, link);
    watch->waiter = NULL;
    if (watch->stage != WATCH_CREATING) /* or the deletion could overtake the creation */
        abandon_pod(watch, NULL);
}

static int kubernetes_launch(void *state, struct launch *launch, struct error *err)
{
    struct kube_namespace *ns = namespace_for_spec(state, launch->spec);
    const struct strv *client = &ns->client;
    struct strv *argv = &launch->spawn.argv;
    autofree char *kubectl = paths_find_program(client->items[0], NULL);
    if (!kubectl)
        return error_set(err, ENOENT, "%s is no longer there", client->items[0]);
    STRV_ADD(argv, kubectl);
    strv_add_all(argv, (const char *const *)client->items + 1);
    STRV_ADD(argv, "exec", "--stdin", "--container", POD_CONTAINER, launch->name, "--");
    pod_add_attach_command(argv, launch->spec);
    command_environment(&launch->spawn.env, NULL);
    pod_monitor_add(ns->monitor, launch);
    return runtime_start(launch, err);
}

static void kubernetes_remove(void *state, const struct spec *spec, const char *name, bool exited)
{
    struct kube_namespace *ns = namespace_for_spec(state, spec);
    pod_monitor_remove(ns->monitor, name);
    tracker_remove(ns->tracker, name, false);
}

static void kubernetes_idle(void *state)
{
    struct kubernetes *kubernetes = state;
    LIST_EACH (struct kube_namespace, ns, &kubernetes->namespaces)
        sweep_if_due(ns);
}

static void on_unswept(void *context, const struct strv *client)
{
    sweep_if_due(namespace_for_client(context, client));
}

static void *kubernetes_open(const struct pool_env *pool_env)
{
    struct kubernetes *kubernetes = mem_alloc(sizeof *kubernetes);
    kubernetes->pool_env = pool_env;
    TAILQ_INIT(&kubernetes->namespaces);
    TAILQ_INIT(&kubernetes->watches);
    tracker_find_unswept("kubernetes-", on_unswept, kubernetes);
    return kubernetes;
}

static void kubernetes_close(void *state)
{
    struct kubernetes *kubernetes = state;
    kubernetes->closing = true;
    close_unless_busy(kubernetes);
}

const struct runtime kubernetes_runtime = {
    .name = "kubernetes",
    .has_engine = true,
    .has_network = true,
    .has_claims = true,
    .start_timeout = 300,
    .check = pod_check,
    .open = kubernetes_open,
    .prepare = kubernetes_prepare,
    .cancel = kubernetes_cancel,
    .launch = kubernetes_launch,
    .explain = container_explain,
    .diagnose = kubernetes_diagnose,
    .remove = kubernetes_remove,
    .idle = kubernetes_idle,
    .close = kubernetes_close,
};
