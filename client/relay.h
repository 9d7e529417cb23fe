/* The shim's work: carrying lines between an MCP client on stdio and the daemon.
 *
 * It reads no more of a message than it takes to know which requests are unanswered. When the
 * connection drops it fails those and never sends them again; the next request reconnects and
 * resumes the session. */
#pragma once

#include "proto/json.h"

/* Runs until the input has ended and all of it is answered. Returns the exit status. */
int relay_run(struct json *hello);
