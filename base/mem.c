#include "base/mem.h"

#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_BLOCK (4 * MIB)

static void *checked(void *block)
{
    if (!block) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return block;
}

/* Most of the cost of a large message is in faulting in the pages that hold its copies. The advice
 * covers malloc's whole mapping, since one that is split in two could no longer grow in place. */
static void prefer_huge_pages(char *block, size_t size)
{
    size_t lead = (uintptr_t)block % (uintptr_t)getpagesize();
    madvise(block - lead, lead + size, MADV_HUGEPAGE);
}

void *mem_alloc(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *mem_resize(void *block, size_t count, size_t size)
{
    block = checked(reallocarray(block, count ? count : 1, size));
    if (count * size >= HUGE_BLOCK)
        prefer_huge_pages(block, count * size);
    return block;
}

char *mem_strdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *mem_copy(const void *data, size_t length)
{
    char *copy = checked(malloc(length + 1));
    if (length)
        memcpy(copy, data, length);
    copy[length] = '\0';
    return copy;
}

char *mem_vprintf(const char *format, va_list args)
{
    char *text;
    return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *mem_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = mem_vprintf(format, args);
    va_end(args);
    return text;
}

void mem_replace(char **slot, const char *text)
{
    char *copy = mem_strdup(text);
    free(*slot);
    *slot = copy;
}

void mem_shed(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void *mem_take(void *address_of_pointer)
{
    void *pointer;
    void *const none = NULL;
    memcpy(&pointer, address_of_pointer, sizeof pointer);
    memcpy(address_of_pointer, &none, sizeof none);
    return pointer;
}

void mem_free_at(void *address_of_pointer)
{
    free(mem_take(address_of_pointer));
}

void mem_close_at(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(mem_take_fd(fd));
    errno = saved;
}

int mem_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
