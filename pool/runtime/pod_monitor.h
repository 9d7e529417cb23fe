/* Notices the pods of a namespace whose node the cluster has given up.
 *
 * A node that loses its power or its network closes no stream, so its sandboxes would seem alive
 * until a call had timed out in each. One kubectl watches them all, while there are any. */
#pragma once

#include "pool/runtime.h"

struct pod_monitor;

/* `client` is kubectl and its options. It and the pods' `labels` must outlive the monitor. */
struct pod_monitor *pod_monitor_new(struct event_base *loop, const struct strv *client,
                                    const struct strv *labels);
void pod_monitor_free(struct pod_monitor *monitor);

/* Until it is removed, the pod's launcher is killed if its node is lost. */
void pod_monitor_add(struct pod_monitor *monitor, const struct launch *launch);
/* The name need not have been added. */
void pod_monitor_remove(struct pod_monitor *monitor, const char *name);
