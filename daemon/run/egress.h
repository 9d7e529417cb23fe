/* One run's way out: the connections that its guest's proxy asks for. It judges them, holds them to
 * the run's limits, and puts each on record. docs/architecture.md has the messages. */
#pragma once

#include "daemon/call/call.h"

struct gateway;
struct job;

struct gateway *gateway_new(struct call *call, struct job *job);
/* Closes all that is open, and adds any breach to the call's result. The job is not used. Takes
 * NULL. */
void gateway_free(struct gateway *gateway);

/* Returns false for a message that no proxy of ours would send. */
bool gateway_serve(struct gateway *gateway, const struct json *message, const char *data,
                   size_t length);
