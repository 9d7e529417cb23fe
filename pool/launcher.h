/* The process that a runtime or a zygote starts for a sandbox, with its cgroup: starting it,
 * keeping the tail of its stderr, and making sure that nothing is left when it ends. */
#pragma once

#include "pool/cgroup.h"
#include "pool/host_paths.h"
#include "pool/pool_env.h"

struct launcher;

struct launcher_request {
    const struct pool_env *pool_env;
    struct spec *spec;
    const struct host_paths *paths;
    const char *name;
    void *runtime_state;
    int bytecode_fd; /* unless it is -1, the guest's descriptor 3 */
    int zygote_fd;   /* unless it is -1, the stream of a zygote that forks it, with no runtime */
    bool is_zygote;  /* it runs no code, and so gets no cgroup */
    void (*exited)(void *context); /* called if the process ends before launcher_end() */
    void *context;
};

/* On success *guest_fd is the daemon's end of the guest's stream. */
struct launcher *launcher_start(const struct launcher_request *request, int *guest_fd,
                                struct error *err);
/* The host's pid of the guest's init, or 0 if that is not known, as with an engine. */
pid_t launcher_init_pid(const struct launcher *launcher);
/* NULL if the daemon did not give it one. */
const struct cgroup *launcher_cgroup(const struct launcher *launcher);
/* Why the guest never became ready, as a message for the user. */
char *launcher_explain(struct launcher *launcher);
/* Discards its stderr so far, so that an engine's warnings are not reported as the cause of a later
 * exit. */
void launcher_forget_output(struct launcher *launcher);
/* The last line of its stderr, which may be empty. */
const char *launcher_last_line(struct launcher *launcher);

enum launcher_ending {
    LAUNCHER_RUNNING,   /* until launcher_end(), which takes one of the others */
    LAUNCHER_RELEASED,  /* its guest was ready, and will exit when its stream closes */
    LAUNCHER_UNSTARTED, /* its engine may still be creating it */
    LAUNCHER_BROKEN,    /* its guest cannot be relied on to exit */
};

/* Close the guest's stream first. Cleans up in the background, then calls `gone` and frees the
 * launcher. */
void launcher_end(struct launcher *launcher, enum launcher_ending ending,
                  void (*gone)(void *context), void *context);
