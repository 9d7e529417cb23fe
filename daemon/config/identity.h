/* The credentials of a connection's peer, as the kernel gives them, and lists of admitted users. */
#pragma once

#include <sys/types.h>

#include "proto/json.h"

struct identity {
    uid_t uid;
    pid_t pid;
    gid_t *groups; /* the primary one too */
    size_t group_count;
};

int identity_of_peer(int socket, struct identity *identity);
void identity_free(struct identity *identity);
/* Whether it has the daemon's own uid. */
bool identity_is_owner(const struct identity *identity);
/* The daemon's owner, or root. */
bool identity_is_admin(const struct identity *identity);

/* Turns a profile's `users` into ids. That may block, so it is done when the config is read. */
struct json *identity_resolve(const struct json *users, struct error *err);
bool identity_is_listed(const struct identity *identity, const struct json *resolved);
