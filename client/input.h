/* Our standard input, passed to a run a piece at a time.
 *
 * From a file, pipe or socket, a piece is only looked at until the run has read all of it. So input
 * that the code never reads is left for the next program, as it would be without a sandbox. */
#pragma once

#include "client/connection.h"

struct input {
    bool wanted;  /* the run is waiting for a piece */
    size_t ahead; /* bytes that were sent, and are not consumed yet */
};

/* False if it is closed or /dev/null. */
bool input_exists(void);
/* The run has read all that was sent. */
void input_note_wanted(struct input *input);
/* Sends a piece if one is wanted and comes before the daemon's next message. */
int input_forward(struct input *input, struct connection *connection, struct error *err);
