/* What a cluster says of a pod, put in words for people. */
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

/* Reads a pod as the API shows it. `news` says how it stands. */
enum pod_state pod_state_read(const struct json *pod, const struct spec *spec,
                              struct error *description);
/* kubectl's complaint, with what to do about it. */
char *pod_state_advise(const char *error_text);
