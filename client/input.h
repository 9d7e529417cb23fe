/* Our standard input, passed to a run a piece at a time.
 *
 * A piece of a file, pipe or socket is peeked at, and consumed only once the run has read it all.
 * So input that the code never reads is left for the next program, as without a sandbox. */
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
/* Sends a piece if the run wants one and it is ready before the daemon's next message. */
int input_forward(struct input *input, struct connection *connection, struct error *err);
