/* Keeps the audit within audit.max_age and audit.max_size, by running `sandboxctl audit prune`
 * now and then. With neither set it does nothing, and never wakes the daemon. */
#pragma once

#include "daemon/env/env.h"

struct retention;

struct retention *retention_new(struct env *env);
void retention_free(struct retention *retention);
/* The config has been read. */
void retention_review(struct retention *retention);
/* About this many bytes have been written to the audit. */
void retention_note_growth(struct retention *retention, size_t bytes);
