/* Runs an undo: a helper process (history/undo.h) takes the call's turn in its workspace's queue,
 * with nothing running beside it. */
#pragma once

#include "daemon/call/call.h"

/* For the tool, whose argument is "run". It reaches only its own workspace's runs, and nothing that
 * is protected. */
void undo_run_for_agent(struct call *call);
/* For `sandboxctl undo`, whose arguments are as the helper takes them. It reaches every run of the
 * user's in the folder. */
void undo_run_for_person(struct call *call);
