/* Preloaded under qemu-user, where a program cannot start another of its own kind unless the
 * machine's binfmt_misc says how. Criterion starts its own program again for each test. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARGUMENTS_MAX 64

/* The host's programs, the emulator among them, cannot load this library. */
__attribute__((constructor)) static void stop_preloading(void)
{
    unsetenv("LD_PRELOAD");
}

int execve(const char *path, char *const argv[], char *const envp[])
{
    syscall(SYS_execve, path, argv, envp);
    if (errno != ENOEXEC)
        return -1;

    const char *command[ARGUMENTS_MAX] = {"qemu-aarch64", "-0", argv[0], path};
    for (size_t from = 1, to = 4; argv[from]; from++, to++) {
        if (to == ARGUMENTS_MAX - 1) {
            errno = E2BIG;
            return -1;
        }
        command[to] = argv[from];
    }
    return execvpe(command[0], (char *const *)command, envp);
}
