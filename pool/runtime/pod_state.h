/* Turns a pod's status into a state and a message for the user. */
#pragma once

#include "pool/spec.h"

/* In the order of a pod's life. */
enum pod_state {
    POD_UNSCHEDULABLE, /* for now: a node may come free, or be added */
    POD_STARTING,
    POD_RUNNING,
    POD_OUT_OF_MEMORY,
    POD_LOST, /* it has ended, or will never start */
};

/* Reads a pod as the API shows it. `description` gets the message. */
enum pod_state pod_state_read(const struct json *pod, const struct spec *spec,
                              struct error *description);
/* Whether this reason of a DisruptionTarget condition means that the pod's node was given up. */
bool pod_state_blames_node(const char *reason);
/* kubectl's error, with what to do about it. */
char *pod_state_advise(const char *error_text);
