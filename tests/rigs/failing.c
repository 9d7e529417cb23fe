/* A library for LD_PRELOAD that makes the nth of some calls to libc fail.
 *
 * $FAILING_PLAN names a file that holds a `struct plan`. It is mapped, so a test can change it
 * while the program runs, and a child between its fork and its exec counts along with its parent.
 * Programs that are started from this one are left alone. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As in tests/e2e/test_injection.py. */
struct plan {
    atomic_int seen;
    int first; /* the calls that fail, counted from 1 */
    int last;
    int error;
    char names[256]; /* of the calls that count, each between spaces */
    char failed[32]; /* the name of the first */
};

static struct plan *plan;

/* A sanitizer starts before any constructor, and is calling these functions by then. */
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("FAILING_PLAN");
    int fd = path ? open64(path, O_RDWR | O_CLOEXEC) : -1;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    close(fd);
    unsetenv("LD_PRELOAD");
}

static bool fails(const char *spaced_name)
{
    if (!plan || !strstr(plan->names, spaced_name))
        return false;
    int number = ++plan->seen;
    if (number < plan->first || number > plan->last)
        return false;
    if (number == plan->first)
        snprintf(plan->failed, sizeof plan->failed, "%s", spaced_name);
    errno = plan->error;
    return true;
}

#define FAILING(type, name, parameters, arguments)                                                 \
    type name parameters                                                                           \
    {                                                                                              \
        return fails(" " #name " ") ? -1 : NEXT(name) arguments; /* NOLINT */                      \
    }

/* clang-format off */
FAILING(pid_t, fork, (void), ())
FAILING(int, execve, (const char *path, char *const argv[], char *const env[]), (path, argv, env))
FAILING(int, chdir, (const char *path), (path))
FAILING(int, mkdir, (const char *path, mode_t mode), (path, mode))
FAILING(int, setgroups, (size_t count, const gid_t *groups), (count, groups))
FAILING(int, setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))
FAILING(int, setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
FAILING(int, unshare, (int flags), (flags))
FAILING(int, mount, (const char *from, const char *to, const char *type, unsigned long flags,
                     const void *data), (from, to, type, flags, data))

FAILING(int, pipe2, (int ends[2], int flags), (ends, flags))
FAILING(int, socketpair, (int family, int type, int protocol, int ends[2]),
        (family, type, protocol, ends))
FAILING(int, socket, (int family, int type, int protocol), (family, type, protocol))
FAILING(int, accept4, (int fd, __SOCKADDR_ARG address, socklen_t *size, int flags),
        (fd, address, size, flags))
FAILING(int, memfd_create, (const char *name, unsigned flags), (name, flags))
FAILING(int, eventfd, (unsigned count, int flags), (count, flags))

FAILING(ssize_t, pwrite64, (int fd, const void *data, size_t length, off64_t at),
        (fd, data, length, at))
FAILING(int, ftruncate64, (int fd, off64_t length), (fd, length))
FAILING(int, fsync, (int fd), (fd))
FAILING(int, fdatasync, (int fd), (fd))
/* clang-format on */

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *context)
{
    return fails(" pthread_create ") ? errno
                                     : NEXT(pthread_create)(thread, attributes, run, context);
}

int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return fails(" open64 ") ? -1 : NEXT(open64)(path, flags, mode);
}

/* To a file it counts as "write", and to a socket or a pipe as "send". Stdio is spared. */
ssize_t write(int fd, const void *data, size_t length)
{
    struct stat info;
    bool counts = fd > STDERR_FILENO && fstat(fd, &info) == 0 && (info.st_mode & S_IFMT);
    if (counts && fails(S_ISREG(info.st_mode) ? " write " : " send "))
        return -1;
    return NEXT(write)(fd, data, length);
}

long syscall(long number, ...)
{
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_pidfd_open && fails(" pidfd_open "))
        return -1;
    return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
