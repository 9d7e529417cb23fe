/* Whole small files and folders. Each function returns 0 (or a descriptor) or -errno. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Appends the file to `out`; -EFBIG if it holds more than `most` bytes. Never waits on a FIFO. */
int file_read(const char *path, size_t most, struct buf *out);
/* One write to a file that exists, as /proc and /sys want. Safe between fork and exec. */
int file_put(const char *path, const char *text);
/* Writes everything, waiting if it must. */
int file_write_all(int fd, const void *data, size_t length);
/* A close-on-exec descriptor that reads as `data`. It can be sealed. */
int file_in_memory(const void *data, size_t length);
/* Makes the folder and its missing parents, private to the user. */
int file_make_folders(const char *path);
bool file_exists(const char *path);
