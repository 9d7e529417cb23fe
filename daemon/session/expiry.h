/* Cleans up after the sessions of an earlier daemon that nobody resumes. */
#pragma once

#include "daemon/session/session.h"

/* Ends the sessions that can no longer be resumed, and deletes old parked files that belong to no
 * session. Returns the seconds after which to run again, or 0 if nothing is left. */
double expiry_run(const struct sessions *sessions);
