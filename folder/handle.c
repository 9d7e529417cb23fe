#include "folder/handle.h"

#include <string.h>

struct handle handle_from_kernel(const struct file_handle *handle)
{
    struct handle copy = {handle->handle_bytes};
    memcpy(copy.bytes, handle->f_handle, copy.length);
    return copy;
}

bool handle_of(int fd, const char *name, struct handle *handle)
{
    union {
        struct file_handle handle;
        char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } buffer = {.handle.handle_bytes = MAX_HANDLE_SZ};
    if (name_to_handle_at(fd, name, &buffer.handle, &(int){0}, AT_EMPTY_PATH) < 0)
        return false;
    *handle = handle_from_kernel(&buffer.handle);
    return true;
}

int handle_compare(const void *a, const void *b)
{
    const struct handle *left = a;
    const struct handle *right = b;
    return left->length != right->length ? (int)left->length - (int)right->length
                                         : memcmp(left->bytes, right->bytes, left->length);
}
