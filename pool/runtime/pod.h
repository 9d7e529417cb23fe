/* The manifest that makes a Kubernetes pod a sandbox. */
#pragma once

#include "pool/spec.h"

#define POD_CONTAINER "sandbox" /* a cluster may add others */

/* Fails for what a pod cannot be given. */
int pod_check(const struct spec *spec, struct error *err);
/* `labels` are each NAME=VALUE. */
struct json *pod_manifest(const struct spec *spec, const char *name, const struct strv *labels);
/* Appends the command that `kubectl exec` runs in the pod to connect its stdin and stdout to the
 * guest. */
void pod_add_attach_command(struct strv *argv, const struct spec *spec);
