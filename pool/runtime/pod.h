/* The manifest that makes a Kubernetes pod a sandbox, and what the states of that pod mean. */
#pragma once

#include "pool/spec.h"

#define POD_CONTAINER "sandbox" /* a cluster may add others */

/* Fails for what a pod cannot be given. */
int pod_check(const struct spec *spec, struct error *err);
/* `labels` are each NAME=VALUE. */
struct json *pod_manifest(const struct spec *spec, const char *name, const struct strv *labels);
/* Appends the command which, run in the pod, leads its own streams to the guest. */
void pod_add_usher(struct strv *argv, const struct spec *spec);

/* In the order of a pod's life. */
enum pod_state {
    POD_UNSCHEDULABLE, /* for now: a node may come free, or be added */
    POD_STARTING,
    POD_RUNNING,
    POD_OUT_OF_MEMORY,
    POD_LOST, /* it has ended, or will never start */
};

/* Reads a pod as the API shows it. `news` says how it stands, in words for people. */
enum pod_state pod_judge(const struct json *pod, const struct spec *spec, struct error *news);
