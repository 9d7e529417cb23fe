#include "pool/runtime/pod_state.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "pool/runtime/container.h"
#include "pool/runtime/pod.h"

/* The object of an array that has this value under this key. */
static const struct json *find(const struct json *array, const char *key, const char *value)
{
    JSON_FOREACH (item, array)
        if (text_equal(json_get_string(item, key), value))
            return item;
    return NULL;
}

/* The reason or message of a status, a condition or a container's state. */
static const char *account(const struct json *state)
{
    const char *message = json_get_string(state, "message");
    const char *reason = json_get_string(state, "reason");
    return message ? message : reason ? reason : "no reason was given";
}

#define VERDICT(state, description, ...) (error_set(description, 0, __VA_ARGS__), state)

static enum pod_state read_ended(const struct json *ended, const struct spec *spec,
                                 struct error *description)
{
    const char *reason = json_get_string(ended, "reason");
    int64_t status = json_get_int(ended, "exitCode", 0);
    if (text_equal(reason, "OOMKilled") && status == 128 + SIGKILL)
        return VERDICT(POD_OUT_OF_MEMORY, description,
                       "its pod was killed for lack of memory; limits.memory is %s",
                       units_size(spec->memory).text);
    if (text_equal(reason, "StartError")) {
        autofree char *cause = container_explain(NULL, spec, account(ended), (int)status);
        return VERDICT(POD_LOST, description, "%s", cause);
    }
    if (status == 0) /* as the guest does when its stream closes */
        return VERDICT(POD_LOST, description, "the connection to its pod broke");
    return VERDICT(POD_LOST, description, "its pod ended with status %" PRId64, status);
}

static enum pod_state read_waiting(const struct json *waiting, const struct spec *spec,
                                   struct error *description)
{
    const char *reason = json_get_string(waiting, "reason");
    if (!reason || text_is_among(reason, " ContainerCreating PodInitializing "))
        return VERDICT(POD_STARTING, description,
                       "starting a pod, and pulling %s if its node lacks it",
                       container_image_name(spec));
    if (strstr(reason, "Image"))
        return VERDICT(POD_LOST, description,
                       "the cluster cannot pull the image %s: %.1000s (check the profile's "
                       "\"image\" and \"kubernetes.pull_secrets\")",
                       container_image_name(spec), account(waiting));
    return VERDICT(POD_LOST, description, "its pod cannot start: %.1000s", account(waiting));
}

/* The name of a container that the cluster has added to run beside ours, or NULL. */
static const char *find_sidecar(const struct json *pod)
{
    JSON_FOREACH (container, json_get(pod, "containers"))
        if (!text_equal(json_get_string(container, "name"), POD_CONTAINER))
            return json_get_string(container, "name");
    const struct json *lasting = find(json_get(pod, "initContainers"), "restartPolicy", "Always");
    return json_get_string(lasting, "name");
}

static const char *node_of(const struct json *pod)
{
    const char *name = json_get_string(json_get(pod, "spec"), "nodeName");
    return name ? name : "(unnamed)";
}

bool pod_state_blames_node(const char *reason)
{
    return text_equal(reason, "DeletionByTaintManager") || text_equal(reason, "DeletionByPodGC");
}

enum pod_state pod_state_read(const struct json *pod, const struct spec *spec,
                              struct error *description)
{
    const struct json *status = json_get(pod, "status");
    const struct json *conditions = json_get(status, "conditions");
    const struct json *disruption = find(conditions, "type", "DisruptionTarget");
    const struct json *scheduling = find(conditions, "type", "PodScheduled");
    const struct json *state =
        json_get(find(json_get(status, "containerStatuses"), "name", POD_CONTAINER), "state");
    const char *sidecar = find_sidecar(json_get(pod, "spec"));

    if (sidecar && spec->loopback_only)
        return VERDICT(POD_LOST, description,
                       "the cluster added the container %.100s to its pod, and code could reach "
                       "that over the loopback (turn sidecar injection off for the namespace, or "
                       "set limits.loopback_only to false and rely on the cluster)",
                       sidecar);
    if (text_equal(json_get_string(status, "reason"), "Evicted"))
        return VERDICT(POD_LOST, description, "its pod was evicted: %.1000s", account(status));
    if (pod_state_blames_node(json_get_string(disruption, "reason")))
        return VERDICT(POD_LOST, description,
                       "its pod was evicted, because the node %.253s stopped answering or was "
                       "taken out of service",
                       node_of(pod));
    if (text_equal(json_get_string(disruption, "status"), "True"))
        return VERDICT(POD_LOST, description, "its pod was evicted: %.1000s", account(disruption));
    if (json_get(json_get(pod, "metadata"), "deletionTimestamp"))
        return VERDICT(POD_LOST, description, "its pod was deleted");
    if (json_get(state, "terminated"))
        return read_ended(json_get(state, "terminated"), spec, description);
    if (text_equal(json_get_string(status, "phase"), "Failed"))
        return VERDICT(POD_LOST, description, "its pod failed: %.1000s", account(status));
    if (json_get(state, "running"))
        return VERDICT(POD_RUNNING, description, "its pod runs on the node %.253s", node_of(pod));
    if (text_equal(json_get_string(scheduling, "status"), "False"))
        return VERDICT(POD_UNSCHEDULABLE, description, "its pod cannot be scheduled: %.1000s",
                       account(scheduling));
    return read_waiting(json_get(state, "waiting"), spec, description);
}

char *pod_state_advise(const char *error_text)
{
    static const struct {
        const char *sign;
        const char *cause;
        const char *fix;
    } cases[] = {
        {"exceeded quota", "the namespace's quota is used up",
         "raise it, or lower the profile's \"warm\", limits or requests"},
        {"failed quota", "the namespace's quota refuses the pod", "set the limits that it names"},
        {"RuntimeClass", "the cluster refuses the pod", "check \"kubernetes.runtime_class\""},
        {"(NotFound)", "the namespace is missing",
         "apply kubernetes/sandboxd.yaml, or correct \"kubernetes.namespace\""},
        {"in API group", "kubectl's user lacks a right",
         "bind the Role of kubernetes/sandboxd.yaml"},
        {"(Forbidden)", "the cluster refuses the pod", "ask whoever runs it"},
        {"is invalid", "the cluster refuses the pod", "correct the profile"},
        {"denied the request", "the cluster refuses the pod", "ask whoever runs it"},
        {"must be logged in", "the cluster does not accept kubectl's credentials",
         "renew those in the profile's kubeconfig"},
        {"Error in configuration", "kubectl's config is incomplete",
         "check \"kubernetes.kubeconfig\" and \"kubernetes.context\""},
        {"error: context \"", "kubectl's config lacks the context",
         "correct \"kubernetes.context\""},
        {"Error from server", "the cluster's API server has failed", "ask whoever runs it"},
        {"", "the cluster's API server cannot be reached",
         "`kubectl get pods` must work with the profile's kubeconfig, context and namespace"},
    };
    size_t i = 0;
    while (!strstr(error_text, cases[i].sign))
        i++;
    return mem_printf("%s: %s (%s)", cases[i].cause, error_text, cases[i].fix);
}
