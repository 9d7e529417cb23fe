/* Allocation and scope-bound cleanup.
 *
 * Sizes that come from a peer are bounded before they get here, so running out of memory aborts
 * and no caller checks for NULL. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array)     (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_, at) __attribute__((format(printf, format_, at)))
#define CLEANUP(function)   __attribute__((cleanup(function)))
/* The struct that `pointer` is a member of. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* A local that is freed, or closed, when it goes out of scope. */
#define autofree  CLEANUP(mem_free_at)
#define autoclose CLEANUP(mem_close_at)

/* Moves a pointer out of a variable, leaving NULL behind. */
#define TAKE(pointer) ((__typeof__(pointer))mem_take(&(pointer)))

/* Zeroed. */
void *mem_alloc(size_t size) __attribute__((returns_nonnull));
void *mem_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
/* NULL for NULL. */
char *mem_strdup(const char *text);
/* Copies `length` bytes, NULs included, and terminates the copy. */
char *mem_copy(const void *data, size_t length) __attribute__((returns_nonnull));
char *mem_printf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));
char *mem_vprintf(const char *format, va_list args) PRINTF(1, 0) __attribute__((returns_nonnull));
/* Frees *slot and stores a copy of `text` there. */
void mem_replace(char **slot, const char *text);
/* Returns freed pages to the kernel, which free() does only for those at the top of the heap. */
void mem_shed(void);

void *mem_take(void *address_of_pointer);
void mem_free_at(void *address_of_pointer);
/* Closes *fd unless it is negative, sets it to -1, and leaves errno alone. */
void mem_close_at(int *fd);
int mem_take_fd(int *fd);
