/* Runs a call in its workspace's sandbox: queues it, sends the job to the guest, serves the job's
 * requests, and turns its outcome into the call's result. */
#pragma once

#include "daemon/call/call.h"

/* The `start` of every tool that runs in the sandbox. */
void executor_start(struct call *call);
