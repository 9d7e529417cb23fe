/* For a destructive call that the built-in rules allow only because undo can take it back. It waits
 * until that is known, and then starts the call, or asks a person after all. */
#pragma once

#include "daemon/call/call.h"

void undoable_start(struct call *call, struct verdict verdict);
