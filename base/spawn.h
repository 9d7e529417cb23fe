/* Starting a program from an argument array, with nothing inherited by accident.
 *
 * The child gets the listed descriptors and environment and no others, default signal handling,
 * and a session of its own. spawn_start() does not wait for the exec: a child that cannot get
 * there says why on its stderr and exits with SPAWN_FAILED. The caller reaps it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

#define SPAWN_FAILED  127
#define SPAWN_FDS_MAX 32

struct spawn {
    struct strv argv; /* argv[0] is the program's path */
    struct strv env;
    const char *folder; /* NULL: "/" */

    /* fds[n] becomes the child's descriptor n. Negative, or left out of the first three, is
     * /dev/null. The caller keeps its own. */
    int fds[SPAWN_FDS_MAX];
    int fd_count;

    struct strv cgroups;  /* files to which the child writes "0", to join each cgroup */
    const char *apparmor; /* a profile to enter, if the kernel has it loaded */
    uid_t uid;            /* with `gid`, whom a root parent's child becomes; 0 stays as it is */
    gid_t gid;
    int death_signal; /* sent to the child when its parent dies; 0 is none */

    /* Runs in the child before it gives up root, so it may call only async-signal-safe
     * functions. Returns NULL, or the name of the step that failed with errno set. */
    const char *(*prepare)(const void *context);
    const void *prepare_context;
};

#define autospawn CLEANUP(spawn_free)

/* Returns the pid, or -errno. */
pid_t spawn_start(const struct spawn *spawn, struct error *err);
/* Frees the arrays. It closes nothing. */
void spawn_free(struct spawn *spawn);
/* Raises this process's limit on descriptors to the hard limit. Children get the old one back. */
void spawn_raise_fd_limit(void);
/* Whether systemd sets this variable for the process that it starts, and not for its children. */
bool spawn_is_service_variable(const char *name);
