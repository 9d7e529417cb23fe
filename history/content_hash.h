/* The name of a content: its SHA-256, in hexadecimal. */
#pragma once

#include "db/audit_changes.h"

void content_hash(const void *data, size_t length, char hash[CONTENT_HASH_SIZE]);
/* Of the whole of a regular file, whose offset stays where it is. Returns 0 or -errno. */
int content_hash_file(int fd, char hash[CONTENT_HASH_SIZE]);
