/* The network connections that the guest's proxy asks for during one run. Each is checked against
 * the allowlist and the run's limits, put to the user if need be, and recorded.
 * docs/architecture.md has the messages. */
#pragma once

#include "daemon/session/session.h"

struct egress;
struct job;

struct egress *egress_new(struct call *call, struct job *job);
/* Closes all that is open, and adds any breach to the call's result. The job is not used. NULL is
 * allowed. */
void egress_free(struct egress *egress);
/* Reports to its call as egress_free() does. The open connections go on as those of `call`. NULL is
 * allowed. */
void egress_hand_over(struct egress *egress, struct call *call);

/* Returns false for a message that no proxy of ours would send. */
bool egress_serve(struct egress *egress, const struct json *message, const char *data,
                  size_t length);
