/* Lets the daemon begin and end a run without waking the history helper, as long as nothing
 * changes.
 *
 * With an answer, the helper lends the daemon the queues of the kernel's notices, and its file of
 * runs (running.h). Until the daemon's next request, the helper touches neither. Empty queues then
 * mean that the baseline is right, so all that is left to do for a run is to note it in that file.
 * Whoever compares next finds it there, even after a crash.
 *
 * The daemon does not take the store's lock, and it looks up the folder's path. So this is only for
 * a folder that has one helper and is in the state folder: a kept workspace's own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    STANDBY_RUNNING,
    STANDBY_FOLDER_NOTICES,
    STANDBY_FILE_NOTICES, /* there may be none */
    STANDBY_FDS
};

struct standby {
    size_t count; /* of `fds`; 0 if nothing is lent */
    int fds[STANDBY_FDS];
    dev_t device; /* of the folder that is watched */
    ino_t inode;
};

/* The helper's side of a datagram socket. It keeps its descriptors. Returns whether it was sent. */
bool standby_lend(const struct standby *standby, int socket);

/* The daemon's side. Nothing here waits. */
void standby_borrow(struct standby *standby, int socket);
/* Must come before any request, and before the helper is killed: the last close of a queue is slow.
 */
void standby_return(struct standby *standby);
/* These are for a run that is the helper's only one. They return false if it has to be asked. */
bool standby_begin(const struct standby *standby, const char *folder, int64_t run);
bool standby_end(const struct standby *standby);
