/* The head of one entry in a copy's stream. docs/copying.md has the format. */
#pragma once

#include <stdint.h>

#define ENTRY_DEPTH_MAX   200
#define ENTRY_PERMISSIONS 0777 /* set-id and sticky bits are not copied */
#define ENTRY_SPECIAL     "it is not a file, a folder or a link"

/* Little-endian. */
struct __attribute__((packed)) entry_head {
    uint32_t mode; /* 0 ends a folder */
    uint32_t name_length;
    uint64_t size; /* of a file's content, or of a link's target */
    uint64_t seconds;
    uint32_t nanoseconds;
};
