/* Passing descriptors over a unix socket. */
#pragma once

#include <stddef.h>

#define DESCRIPTORS_MAX 8

/* Sends `data`, which is not empty, and copies of `fds`. Never waits. Returns 0 or -errno. */
int descriptors_send(int socket, const void *data, size_t length, const int *fds, size_t count);
