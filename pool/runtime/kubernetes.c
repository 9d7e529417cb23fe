/* Kubernetes, through kubectl. A pod is created and watched until it runs; the launcher is then a
 * `kubectl exec` into it. Nothing is remembered of a failure, so each start finds out afresh. */
#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "pool/runtime/command.h"
#include "pool/runtime/container.h"
#include "pool/runtime/container_tracker.h"
#include "pool/runtime/pod.h"
#include "pool/runtime/pod_state.h"

/* Seconds. */
#define CREATE_TIMEOUT    30.0
#define POD_START_TIMEOUT 600.0 /* which includes pulling the image */
#define INQUIRY_TIMEOUT   5.0

/* A namespace of some cluster. */
struct place {
    TAILQ_ENTRY(place) link;
    struct kubernetes *kubernetes;
    struct strv client; /* kubectl, and the options that lead it there */
    struct roster *roster;
};

/* A pod that a sandbox is waiting for, or waiting to hear of. */
struct vigil {
    TAILQ_ENTRY(vigil) link;
    enum {
        VIGIL_CREATING,
        VIGIL_STARTING,
        VIGIL_INQUIRING
    } stage;
    struct place *place;
    char *name;
    struct runtime_waiter *waiter; /* NULL if it gave up during the creation */
    struct command *command;
    struct timer *timer;
    enum pod_state state;
    struct error news;
};

struct kubernetes {
    const struct site *site;
    TAILQ_HEAD(, place) places;
    TAILQ_HEAD(, vigil) vigils;
    bool closing;
};

static void close_when_quiet(void *context)
{
    struct kubernetes *kubernetes = context;
    bool busy = !kubernetes->closing || !TAILQ_EMPTY(&kubernetes->vigils);
    LIST_EACH (struct place, place, &kubernetes->places)
        busy |= roster_is_busy(place->roster);
    if (busy)
        return;
    LIST_EACH_SAFE (struct place, place, &kubernetes->places) {
        roster_free(place->roster);
        strv_free(&place->client);
        free(place);
    }
    free(kubernetes);
}

static void add_listing(struct strv *arguments, const struct strv *labels)
{
    autofree char *selector = strv_join(labels, ",");
    STRV_ADD(arguments, "get", "pods", "--selector", selector,
             "--output=jsonpath={range .items[*]}{.metadata.name}{\"\\n\"}{end}");
}

static const struct roster_verbs verbs = {
    .things = "pods",
    .add_listing = add_listing,
    .removal = COMMAND_WORDS("delete", "pods", "--wait=false", "--ignore-not-found", "--"),
    .timeout = CREATE_TIMEOUT,
};

static struct place *place_at(struct kubernetes *kubernetes, const struct strv *client)
{
    autofree char *wanted = strv_join(client, "\n");
    LIST_EACH (struct place, place, &kubernetes->places) {
        autofree char *known = strv_join(&place->client, "\n");
        if (text_equal(known, wanted))
            return place;
    }
    autofree char *digest = text_digest(wanted);
    autofree char *name = mem_printf("kubernetes-%s", digest);
    struct place *place = mem_alloc(sizeof *place);
    place->kubernetes = kubernetes;
    strv_extend(&place->client, client);
    place->roster =
        roster_new(kubernetes->site, name, client, &verbs, close_when_quiet, kubernetes);
    /* Two contexts can lead to one namespace, and neither may sweep the other's pods. */
    roster_add_label(place->roster, "sandboxd.client", digest);
    TAILQ_INSERT_TAIL(&kubernetes->places, place, link);
    return place;
}

static struct place *place_of(struct kubernetes *kubernetes, const struct spec *spec)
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
    return place_at(kubernetes, &client);
}

static void sweep_if_due(struct place *place)
{
    if (roster_needs_sweep(place->roster))
        roster_sweep(place->roster);
}

static void run(struct vigil *vigil, struct command_plan plan)
{
    const struct strv *client = &vigil->place->client;
    autostrv struct strv words = {0};
    strv_extend(&words, client);
    strv_add_all(&words, plan.arguments);
    plan.program = client->items[0];
    plan.arguments = (const char *const *)words.items + 1;
    plan.context = vigil;
    vigil->command = command_start(vigil->place->kubernetes->site->loop, &plan);
}

/* Ends the vigil. With no `failure`, a pod that was starting is launched. */
static void conclude(struct vigil *vigil, const char *failure)
{
    struct kubernetes *kubernetes = vigil->place->kubernetes;
    TAILQ_REMOVE(&kubernetes->vigils, vigil, link);
    command_cancel(vigil->command);
    timer_free(vigil->timer);
    if (vigil->waiter)
        vigil->waiter->done(vigil->waiter, failure);
    free(vigil->name);
    free(vigil);
    close_when_quiet(kubernetes);
}

/* Likewise, for a pod that no launcher will ever answer for. */
static void give_up(struct vigil *vigil, const char *failure)
{
    if (vigil->stage != VIGIL_INQUIRING)
        roster_remove(vigil->place->roster, vigil->name, false);
    conclude(vigil, failure);
}

/* The pod has reached a state worth acting on, or has had its time to. */
static void on_timer(void *context)
{
    struct vigil *vigil = context;
    autofree char *failure = NULL;
    vigil->waiter->out_of_memory = vigil->state == POD_OUT_OF_MEMORY;
    if (vigil->state >= POD_OUT_OF_MEMORY)
        failure = mem_strdup(vigil->news.text);
    else if (vigil->stage == VIGIL_INQUIRING)
        failure = mem_strdup("the connection to its pod broke");
    else if (vigil->state == POD_UNSCHEDULABLE)
        failure = mem_printf("%s (make room, or check the profile's \"kubernetes.node_selector\" "
                             "and requests; \"kubernetes.schedule_timeout\" gives it longer)",
                             vigil->news.text);
    else if (vigil->state == POD_STARTING)
        failure = mem_printf("its pod had not started after %s; `kubectl get events` says why",
                             units_duration(POD_START_TIMEOUT).text);
    if (failure)
        give_up(vigil, failure);
    else
        conclude(vigil, NULL);
}

static void on_pod(void *context, const char *line)
{
    struct vigil *vigil = context;
    const struct spec *spec = vigil->waiter->spec;
    enum pod_state was = vigil->state;
    autojson struct json *pod = NULL;
    if (was >= POD_OUT_OF_MEMORY || json_parse(line, strlen(line), &pod, NULL) < 0)
        return;
    vigil->state = pod_state_judge(pod, spec, &vigil->news);
    bool starting = vigil->stage == VIGIL_STARTING;
    if (vigil->state >= (starting ? POD_RUNNING : POD_OUT_OF_MEMORY)) {
        timer_start(vigil->timer, 0);
    } else if (starting) {
        double to_schedule =
            json_double(json_get(spec->settings, "kubernetes.schedule_timeout"), 0);
        if (vigil->state != was)
            timer_start(vigil->timer,
                        vigil->state == POD_STARTING ? POD_START_TIMEOUT : to_schedule);
        vigil->waiter->progress(vigil->waiter, vigil->news.text);
    }
}

static void on_watch_ended(void *context, const struct command_result *result)
{
    struct vigil *vigil = context;
    vigil->command = NULL;
    if (vigil->state >= POD_OUT_OF_MEMORY)
        return; /* the timer is about to say so */
    autofree char *failure =
        strstr(result->complaint, "(NotFound)")
            ? mem_strdup("its pod was deleted or evicted")
            : pod_state_advise(*result->complaint ? result->complaint : "it stopped answering");
    give_up(vigil, failure);
}

static void watch(struct vigil *vigil, double seconds)
{
    timer_start(vigil->timer, seconds);
    run(vigil, (struct command_plan){
                   .arguments = COMMAND_WORDS("get", "pod", vigil->name, "--watch",
                                              "--output=jsonpath={@}{\"\\n\"}"),
                   .timeout = 24 * 3600, /* the vigil's own timer comes first */
                   .dies_with_daemon = true,
                   .line = on_pod,
                   .done = on_watch_ended,
               });
}

static void on_created(void *context, const struct command_result *result)
{
    struct vigil *vigil = context;
    vigil->command = NULL;
    if (result->missing) {
        autofree char *failure =
            mem_printf("%s; install kubectl, or give its path in the profile's "
                       "\"kubernetes.kubectl\"",
                       result->complaint);
        roster_remove(vigil->place->roster, vigil->name, true);
        conclude(vigil, failure);
    } else if (!result->succeeded || !vigil->waiter) {
        autofree char *failure = pod_state_advise(result->complaint);
        give_up(vigil, failure);
    } else {
        vigil->stage = VIGIL_STARTING;
        watch(vigil, POD_START_TIMEOUT);
        sweep_if_due(vigil->place);
    }
}

static struct vigil *keep_vigil(struct kubernetes *kubernetes, struct runtime_waiter *waiter)
{
    struct vigil *vigil = mem_alloc(sizeof *vigil);
    vigil->place = place_of(kubernetes, waiter->spec);
    vigil->name = mem_strdup(waiter->name);
    vigil->waiter = waiter;
    vigil->timer = timer_new(kubernetes->site->loop, on_timer, vigil);
    vigil->state = POD_STARTING;
    TAILQ_INSERT_TAIL(&kubernetes->vigils, vigil, link);
    return vigil;
}

static void kubernetes_prepare(void *state, struct runtime_waiter *waiter)
{
    struct vigil *vigil = keep_vigil(state, waiter);
    struct roster *roster = vigil->place->roster;
    struct error err;
    if (!roster_add(roster, waiter->name, &err)) {
        conclude(vigil, err.text);
        return;
    }
    autojson struct json *pod = pod_manifest(waiter->spec, waiter->name, roster_labels(roster));
    autofree char *manifest = json_text(pod);
    /* The server validates it. kubectl would first download the whole API's schema. */
    run(vigil, (struct command_plan){
                   .arguments = COMMAND_WORDS("create", "--validate=false", "--filename=-"),
                   .input = manifest,
                   .timeout = CREATE_TIMEOUT,
                   .dies_with_daemon = true,
                   .done = on_created,
               });
}

static void kubernetes_inquire(void *state, struct runtime_waiter *waiter)
{
    struct vigil *vigil = keep_vigil(state, waiter);
    vigil->stage = VIGIL_INQUIRING;
    watch(vigil, INQUIRY_TIMEOUT);
}

static void kubernetes_cancel(void *state, struct runtime_waiter *waiter)
{
    struct kubernetes *kubernetes = state;
    struct vigil *vigil = TAILQ_FIRST(&kubernetes->vigils);
    while (vigil->waiter != waiter)
        vigil = TAILQ_NEXT(vigil, link);
    vigil->waiter = NULL;
    if (vigil->stage != VIGIL_CREATING) /* or the deletion could overtake the creation */
        give_up(vigil, NULL);
}

static int kubernetes_launch(void *state, struct launch *launch, struct error *err)
{
    const struct strv *client = &place_of(state, launch->spec)->client;
    struct strv *argv = &launch->spawn.argv;
    autofree char *kubectl = paths_find_program(client->items[0], NULL);
    if (!kubectl)
        return error_set(err, ENOENT, "%s is no longer there", client->items[0]);
    STRV_ADD(argv, kubectl);
    strv_add_all(argv, (const char *const *)client->items + 1);
    STRV_ADD(argv, "exec", "--stdin", "--container", POD_CONTAINER, launch->name, "--");
    pod_add_usher(argv, launch->spec);
    command_environment(&launch->spawn.env, NULL);
    return runtime_start(launch, err);
}

static void kubernetes_remove(void *state, const struct spec *spec, const char *name, bool exited)
{
    roster_remove(place_of(state, spec)->roster, name, false);
}

static void kubernetes_rest(void *state)
{
    struct kubernetes *kubernetes = state;
    LIST_EACH (struct place, place, &kubernetes->places)
        sweep_if_due(place);
}

static void on_remembered(void *context, const struct strv *client)
{
    sweep_if_due(place_at(context, client));
}

static void *kubernetes_open(const struct site *site)
{
    struct kubernetes *kubernetes = mem_alloc(sizeof *kubernetes);
    kubernetes->site = site;
    TAILQ_INIT(&kubernetes->places);
    TAILQ_INIT(&kubernetes->vigils);
    roster_recall("kubernetes-", on_remembered, kubernetes);
    return kubernetes;
}

static void kubernetes_close(void *state)
{
    struct kubernetes *kubernetes = state;
    kubernetes->closing = true;
    close_when_quiet(kubernetes);
}

const struct runtime kubernetes_runtime = {
    .name = "kubernetes",
    .has_engine = true,
    .has_network = true,
    .start_timeout = 300,
    .check = pod_check,
    .open = kubernetes_open,
    .prepare = kubernetes_prepare,
    .cancel = kubernetes_cancel,
    .launch = kubernetes_launch,
    .explain = container_explain,
    .inquire = kubernetes_inquire,
    .remove = kubernetes_remove,
    .rest = kubernetes_rest,
    .close = kubernetes_close,
};
