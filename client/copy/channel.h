/* The bytes of one copy, to or from the guest, and its progress on a terminal.
 *
 * Every function blocks. One fails with -EREMOTEIO and the daemon's words if the call ends early,
 * and with -EINTR once `channel_signal` is set. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "client/connection.h"

struct channel {
    struct connection *connection;
    unsigned left_out; /* entries that cannot be copied */

    /* Private. */
    struct json *result;
    struct line block; /* what is left of the latest one that came */
    struct buf unsent;
    unsigned wanted; /* pieces */
    uint64_t bytes;
    double started;
    double shown_at; /* 0 while no progress is on the screen */
};

#define autochannel CLEANUP(channel_free)

/* The signal that interrupted the copy, or 0. */
extern volatile sig_atomic_t channel_signal;

/* Takes over `params`. */
int channel_start(struct channel *channel, const char *method, struct json *params,
                  struct error *err);
int channel_write(struct channel *channel, const void *data, size_t length, struct error *err);
int channel_read(struct channel *channel, void *data, size_t length, struct error *err);
/* These two carry the content of a file, whose `path` is for messages. */
int channel_write_file(struct channel *channel, int fd, uint64_t size, const char *path,
                       struct error *err);
int channel_read_file(struct channel *channel, int fd, uint64_t size, const char *path,
                      struct error *err);
/* Tells the user that an entry is not copied. */
void channel_leave_out(struct channel *channel, const char *path, const char *why);
/* Waits for the call's result. */
int channel_finish(struct channel *channel, struct error *err);
void channel_free(struct channel *channel);
