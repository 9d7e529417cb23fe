/* A file handle, by which fanotify names a file within its file system. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

struct handle {
    unsigned length;
    unsigned char bytes[MAX_HANDLE_SZ];
};

struct handle handle_from_kernel(const struct file_handle *handle);
/* `name` is an entry of the folder `fd`, or "" for `fd` itself. No link is followed. */
bool handle_of(int fd, const char *name, struct handle *handle);
/* For a search tree of structs that start with a handle. */
int handle_compare(const void *a, const void *b);
