#include "pool/runtime/pod.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "pool/guest.h"
#include "pool/runtime/claim.h"
#include "pool/runtime/container.h"

/* Seconds for which a pod stays on a node that the cluster cannot reach. The default is 300, but
 * the stream passes through the node's kubelet, so there is nothing to wait for. */
#define UNREACHABLE_WAIT 10

/* Generated from pod_entrypoint.py by tools/embed.c. */
extern const char pod_entrypoint[];

static struct json *object_in(struct json *parent, const char *key)
{
    return json_set(parent, key, json_new_object());
}

static struct json *array_in(struct json *parent, const char *key)
{
    return json_set(parent, key, json_new_array());
}

/* Appends an object with this name. */
static struct json *entry_in(struct json *array, const char *name)
{
    struct json *entry = json_append(array, json_new_object());
    json_set_string(entry, "name", name);
    return entry;
}

int pod_check(const struct spec *spec, struct error *err)
{
    if (spec->session_mounts)
        return error_set(
            err, ENOTSUP,
            "--mount: a pod cannot see this host's files; copy them in with `sandboxctl cp`");
    if (json_length(spec->mounts))
        return error_set(err, ENOTSUP,
                         "mounts: a pod cannot see this host's files; put them in the image, and "
                         "set this profile's \"mounts\" to []");
    if (spec->workspace_folder)
        return error_set(err, ENOTSUP,
                         "cannot use %s as the workspace: a pod cannot see this host's files; "
                         "leave --workspace out, or use a profile with another runtime",
                         spec->workspace_folder);
    if (spec->oci_runtime)
        return error_set(err, ENOTSUP,
                         "oci_runtime: a cluster knows its runtimes by class; name one in "
                         "\"kubernetes.runtime_class\" instead");
    /* The container tracker stores kubectl's options one to a line, so a second line would become
     * an option. */
    static const char *const options[] = {"kubernetes.kubectl", "kubernetes.kubeconfig",
                                          "kubernetes.context"};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (strchr(json_get_string(spec->settings, options[i]), '\n'))
            return error_set(err, EINVAL, "%s: remove the line break", options[i]);
    return 0;
}

static void add_isolation(struct json *pod, struct json *container, const struct spec *spec)
{
    json_set_string(pod, "hostname", "sandbox");
    json_set_bool(pod, "automountServiceAccountToken", false);
    json_set_bool(pod, "enableServiceLinks", false);
    json_set_string(pod, "dnsPolicy", "None");
    json_append(array_in(object_in(pod, "dnsConfig"), "nameservers"), json_new_string("127.0.0.1"));

    struct json *security = object_in(container, "securityContext");
    json_set_bool(security, "runAsNonRoot", true);
    json_set_int(security, "runAsUser", spec->uid);
    json_set_int(security, "runAsGroup", spec->gid);
    json_set_bool(security, "allowPrivilegeEscalation", false);
    json_set_bool(security, "readOnlyRootFilesystem", true);
    json_append(array_in(object_in(security, "capabilities"), "drop"), json_new_string("ALL"));
    json_set_string(object_in(security, "seccompProfile"), "type", "RuntimeDefault");
    /* Anyone may write to this file on the node's disk. The guest checks that /root hides it. */
    json_set_string(container, "terminationMessagePath", "/root/termination-log");
}

static void set_bytes(struct json *object, const char *key, uint64_t bytes)
{
    autofree char *quantity = mem_printf("%" PRIu64, bytes);
    json_set_string(object, key, quantity);
}

static void set_cpus(struct json *object, double cpus)
{
    autofree char *quantity = mem_printf("%.0fm", 1000 * cpus);
    json_set_string(object, "cpu", quantity);
}

/* A request may not pass its limit, which a session can lower. */
static void add_resources(struct json *container, const struct spec *spec)
{
    uint64_t memory = (uint64_t)json_get_int(spec->settings, "kubernetes.requests.memory", 0);
    double cpus = json_double(json_get(spec->settings, "kubernetes.requests.cpus"), 0);
    struct json *resources = object_in(container, "resources");
    struct json *limits = object_in(resources, "limits");
    struct json *requests = object_in(resources, "requests");
    set_bytes(limits, "memory", spec->memory);
    set_bytes(requests, "memory", memory && memory < spec->memory ? memory : spec->memory);
    if (spec->cpus > 0)
        set_cpus(limits, spec->cpus);
    set_cpus(requests, spec->cpus > 0 && spec->cpus < cpus ? spec->cpus : cpus);
}

static void add_claim(struct json *pod, struct json *mounts, const struct spec *spec)
{
    static const char *const targets[] = {GUEST_WORKSPACE, GUEST_PRIVATE "/home"};
    autofree char *name = claim_name(spec->storage_folder);
    struct json *volume = entry_in(json_edit(pod, "volumes"), "storage");
    json_set_string(object_in(volume, "persistentVolumeClaim"), "claimName", name);
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct json *mount = entry_in(mounts, "storage");
        json_set_string(mount, "mountPath", targets[i]);
        json_set_string(mount, "subPath", strrchr(targets[i], '/') + 1);
    }
    struct json *security = object_in(pod, "securityContext");
    json_set_int(security, "fsGroup", spec->gid);
    /* Otherwise the kubelet would visit every file at each start. */
    json_set_string(security, "fsGroupChangePolicy", "OnRootMismatch");
}

static void add_scratch(struct json *pod, struct json *container, const struct spec *spec)
{
    struct json *volumes = array_in(pod, "volumes");
    struct json *mounts = array_in(container, "volumeMounts");
    for (const struct guest_folder *folder = guest_folders; folder->name; folder++) {
        if (folder->is_workspace && spec->storage_folder)
            continue;
        struct json *volume = object_in(entry_in(volumes, folder->name), "emptyDir");
        json_set_string(volume, "medium", "Memory");
        set_bytes(volume, "sizeLimit", guest_folder_size(folder, spec));
        json_set_string(entry_in(mounts, folder->name), "mountPath", folder->path);
    }
    if (spec->storage_folder)
        add_claim(pod, mounts, spec);
}

static void add_environment(struct json *container)
{
    /* The kubelet sets these in spite of enableServiceLinks, unless they are given. */
    static const char *const of_api_server[] = {
        "PORT",         "PORT_443_TCP", "PORT_443_TCP_ADDR",  "PORT_443_TCP_PORT",
        "SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT_443_TCP_PROTO",
    };
    autostrv struct strv variables = {0};
    guest_environment(&variables);
    for (size_t i = 0; i < COUNT_OF(of_api_server); i++)
        strv_printf(&variables, "KUBERNETES_%s=", of_api_server[i]);
    struct json *env = array_in(container, "env");
    STRV_FOREACH (variable, &variables) {
        autofree char *name = mem_copy(variable, strcspn(variable, "="));
        json_set_string(entry_in(env, name), "value", strchr(variable, '=') + 1);
    }
}

static void add_command(struct strv *argv, const struct spec *spec, const char *part)
{
    STRV_ADD(argv, container_python(spec), "-I", "-S", "-c", pod_entrypoint, part);
}

void pod_add_attach_command(struct strv *argv, const struct spec *spec)
{
    add_command(argv, spec, "usher");
}

static void add_guest(struct json *container, const struct spec *spec)
{
    autostrv struct strv command = {0};
    add_command(&command, spec, spec->loopback_only ? "filtered" : "unfiltered");
    guest_arguments(&command);
    json_set(container, "command", json_new_strings(&command));
    json_set_string(container, "image", container_image_name(spec));
    json_set_string(container, "imagePullPolicy", "IfNotPresent");
    json_set_string(container, "workingDir", "/");
    add_environment(container);
}

static void add_placement(struct json *pod, const struct spec *spec)
{
    json_set_string(pod, "runtimeClassName", spec_text(spec, "kubernetes.runtime_class"));
    json_set(pod, "nodeSelector", json_copy(json_get(spec->settings, "kubernetes.node_selector")));
    struct json *toleration = json_append(array_in(pod, "tolerations"), json_new_object());
    json_set_string(toleration, "key", "node.kubernetes.io/unreachable");
    json_set_string(toleration, "operator", "Exists");
    json_set_string(toleration, "effect", "NoExecute");
    json_set_int(toleration, "tolerationSeconds", UNREACHABLE_WAIT);
    struct json *secrets = array_in(pod, "imagePullSecrets");
    JSON_FOREACH (name, json_get(spec->settings, "kubernetes.pull_secrets"))
        entry_in(secrets, json_string(name));
}

static void add_metadata(struct json *metadata, const char *name, const struct strv *labels)
{
    json_set_string(metadata, "name", name);
    struct json *all = object_in(metadata, "labels");
    json_set_string(all, "app.kubernetes.io/managed-by", "sandboxd"); /* for the NetworkPolicy */
    STRV_FOREACH (label, labels) {
        autofree char *key = mem_copy(label, strcspn(label, "="));
        json_set_string(all, key, strchr(label, '=') + 1);
    }
}

struct json *pod_manifest(const struct spec *spec, const char *name, const struct strv *labels)
{
    struct json *manifest = json_new_object();
    json_set_string(manifest, "apiVersion", "v1");
    json_set_string(manifest, "kind", "Pod");
    add_metadata(object_in(manifest, "metadata"), name, labels);

    struct json *pod = object_in(manifest, "spec");
    struct json *container = entry_in(array_in(pod, "containers"), POD_CONTAINER);
    json_set_string(pod, "restartPolicy", "Never");
    /* The guest ignores SIGTERM. But with no grace period, a pod would be deleted before we could
     * read why it ended. */
    json_set_int(pod, "terminationGracePeriodSeconds", 1);
    add_guest(container, spec);
    add_isolation(pod, container, spec);
    add_resources(container, spec);
    add_scratch(pod, container, spec);
    add_placement(pod, spec);
    return manifest;
}
