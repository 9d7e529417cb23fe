/* The unix socket: being its only daemon, accepting connections, and making it again if it is
 * removed. */
#pragma once

#include "daemon/env/env.h"

struct listener;

/* Takes over `fd`. With `on_spare`, it is the last descriptor that the daemon has. */
typedef void listener_accepted(void *context, int fd, bool on_spare);

/* Locks the state folder. Takes the socket from systemd, or else the lock beside it. Clients cannot
 * connect yet. */
struct listener *listener_new(struct env *env, listener_accepted *accepted, void *context,
                              struct error *err);
int listener_start(struct listener *listener, struct error *err);
/* Whether other users can reach the socket. Their credentials decide whether they are served. */
void listener_open_to_others(struct listener *listener, bool open);
/* A connection has closed: if the spare descriptor was given up, takes it before others can. */
void listener_reclaim_spare(struct listener *listener);
/* Closes the socket, and keeps the lock. */
void listener_stop(struct listener *listener);
void listener_free(struct listener *listener);
