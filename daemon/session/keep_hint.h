/* Suggests --keep to a client that starts a session for each call, and so loses its files and
 * variables between them. */
#pragma once

#include "daemon/session/session.h"

/* A session is ending. */
void keep_hint_note_end(const struct session *session);
/* A call has its result, to which this may add a notice. */
void keep_hint_review(struct call *call);
