#include "pool/runtime/pod_monitor.h"

#include "base/text.h"
#include "base/timer.h"
#include "pool/runtime/command.h"
#include "pool/runtime/pod_state.h"

/* Seconds before each start of kubectl. A cluster takes longer than this to give a node up, and a
 * watch begins with the present state, so nothing is missed and a brief sandbox costs nothing. */
#define WATCH_DELAY   15.0
#define WATCH_TIMEOUT (24 * 3600.0)

/* A line for each change of a pod: its name and, if it is being evicted, the reason. */
static const char watch_output[] =
    "--output=jsonpath={.metadata.name} "
    "{.status.conditions[?(@.type==\"DisruptionTarget\")].reason}{\"\\n\"}";

struct monitored_pod {
    TAILQ_ENTRY(monitored_pod) link;
    char *name;
    void (*kill)(void *context);
    void *context;
};

struct pod_monitor {
    struct event_base *loop;
    const struct strv *client;
    const struct strv *labels;
    TAILQ_HEAD(, monitored_pod) pods;
    /* While there are pods, exactly one of these runs. */
    struct timer *delay;
    struct command *watch;
};

static struct monitored_pod *find_pod(const struct pod_monitor *monitor, const char *name)
{
    LIST_EACH (struct monitored_pod, pod, &monitor->pods)
        if (text_equal(pod->name, name))
            return pod;
    return NULL;
}

static void on_line(void *context, const char *line)
{
    autostrv struct strv words = {0};
    strv_split(&words, line, " ");
    if (words.count != 2 || !pod_state_blames_node(words.items[1]))
        return;
    const struct monitored_pod *pod = find_pod(context, words.items[0]);
    if (pod)
        pod->kill(pod->context);
}

/* The API server ends every watch after a while. */
static void on_watch_ended(void *context, const struct command_result *result)
{
    struct pod_monitor *monitor = context;
    monitor->watch = NULL;
    timer_start(monitor->delay, WATCH_DELAY);
}

static void start_watch(void *context)
{
    struct pod_monitor *monitor = context;
    autofree char *selector = strv_join(monitor->labels, ",");
    autostrv struct strv words = {0};
    strv_extend(&words, monitor->client);
    STRV_ADD(&words, "get", "pods", "--selector", selector, "--watch", watch_output);
    struct command_plan plan = {
        .program = monitor->client->items[0],
        .arguments = (const char *const *)words.items + 1,
        .timeout = WATCH_TIMEOUT,
        .dies_with_daemon = true,
        .line = on_line,
        .done = on_watch_ended,
        .context = monitor,
    };
    monitor->watch = command_start(monitor->loop, &plan);
}

struct pod_monitor *pod_monitor_new(struct event_base *loop, const struct strv *client,
                                    const struct strv *labels)
{
    struct pod_monitor *monitor = mem_alloc(sizeof *monitor);
    *monitor = (struct pod_monitor){.loop = loop, .client = client, .labels = labels};
    TAILQ_INIT(&monitor->pods);
    monitor->delay = timer_new(loop, start_watch, monitor);
    return monitor;
}

static void forget_pod(struct pod_monitor *monitor, struct monitored_pod *pod)
{
    TAILQ_REMOVE(&monitor->pods, pod, link);
    free(pod->name);
    free(pod);
    if (TAILQ_EMPTY(&monitor->pods)) {
        timer_stop(monitor->delay);
        command_cancel(TAKE(monitor->watch));
    }
}

void pod_monitor_free(struct pod_monitor *monitor)
{
    LIST_EACH_SAFE (struct monitored_pod, pod, &monitor->pods)
        forget_pod(monitor, pod);
    timer_free(monitor->delay);
    free(monitor);
}

void pod_monitor_add(struct pod_monitor *monitor, const struct launch *launch)
{
    if (TAILQ_EMPTY(&monitor->pods))
        timer_start(monitor->delay, WATCH_DELAY);
    struct monitored_pod *pod = mem_alloc(sizeof *pod);
    pod->name = mem_strdup(launch->name);
    pod->kill = launch->kill;
    pod->context = launch->context;
    TAILQ_INSERT_TAIL(&monitor->pods, pod, link);
}

void pod_monitor_remove(struct pod_monitor *monitor, const char *name)
{
    struct monitored_pod *pod = find_pod(monitor, name);
    if (pod)
        forget_pod(monitor, pod);
}
