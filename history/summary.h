/* What a run's result says about its changes. */
#pragma once

#include "history/outbox.h"
#include "proto/json.h"

/* Sets "changed" to the first few paths, "count" to the number of them all, and "notices". */
int summary_write(struct outbox *outbox, int64_t run, struct json *summary, struct error *err);
