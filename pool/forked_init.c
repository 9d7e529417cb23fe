#include "pool/forked_init.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/file.h"
#include "base/log.h"
#include "base/offload.h"

struct forked_init {
    struct event_base *loop;
    int socket;
    bool is_killed;
    pid_t pid;
    int pidfd;
    struct event *event;
    child_exited *exited;
    void *context;
};

/* It has a thread, because moving another process between cgroups waits for every core. */
struct admission {
    int socket; /* the init's, which outlasts this */
    struct strv cgroups;
    pid_t pid;
    int pidfd; /* -1 unless it was admitted */
    struct error err;
};

/* 0 at the end of the input. */
static pid_t receive_pid(int socket)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control = {.room = {0}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){&(char){0}, 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    if (recvmsg(socket, &message, 0) <= 0 || control.header.cmsg_type != SCM_CREDENTIALS)
        return 0;
    return ((const struct ucred *)CMSG_DATA(&control.header))->pid;
}

static void admit(void *job)
{
    struct admission *admission = job;
    if (!(admission->pid = receive_pid(admission->socket)))
        return;
    autoclose int pidfd = (int)syscall(SYS_pidfd_open, admission->pid, 0);
    if (pidfd < 0) {
        error_errno(&admission->err, "cannot watch a forked sandbox");
        return;
    }
    autofree char *pid = mem_printf("%d", admission->pid);
    STRV_FOREACH (cgroup, &admission->cgroups) {
        if ((errno = -file_put(cgroup, pid))) {
            error_errno(&admission->err, "cannot move a forked sandbox to %s", cgroup);
            return;
        }
    }
    /* That it is still there to be answered shows that the pid had not passed to another. */
    if (send(admission->socket, ".", 1, MSG_NOSIGNAL) == 1)
        admission->pidfd = mem_take_fd(&pidfd);
}

static void free_admission(void *job)
{
    struct admission *admission = job;
    strv_free(&admission->cgroups);
    free(admission);
}

static void finish(struct forked_init *init)
{
    mem_close_at(&init->pidfd);
    init->exited(init->context, -1);
    free(init);
}

static void on_exit_event(evutil_socket_t fd, short what, void *context)
{
    struct forked_init *init = context;
    event_free(init->event);
    finish(init);
}

static void on_admission(void *context, void *job)
{
    struct forked_init *init = context;
    const struct admission *admission = job;
    mem_close_at(&init->socket); /* one that still waits on it then exits */
    if (admission->pidfd < 0) {
        if (*admission->err.text && !init->is_killed)
            log_warning("%s", admission->err.text);
        finish(init);
        return;
    }
    init->pid = admission->pid;
    init->pidfd = admission->pidfd;
    init->event = event_new(init->loop, init->pidfd, EV_READ, on_exit_event, init);
    event_add(init->event, NULL);
    if (init->is_killed)
        forked_init_kill(init);
}

/* Returns our end of the socket for admission, or -errno. */
static int request(int zygote, const struct spawn *spawn, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make the sandbox's pipes");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    const int fds[] = {spawn->fds[STDIN_FILENO], spawn->fds[STDERR_FILENO], theirs};
    if (setsockopt(ours, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        (errno = -descriptors_send(zygote, ".", 1, fds, COUNT_OF(fds))))
        return error_errno(err, "cannot ask the zygote for a sandbox");
    return mem_take_fd(&ours);
}

struct forked_init *forked_init_start(struct event_base *loop, int zygote,
                                      const struct spawn *spawn, child_exited *exited,
                                      void *context, struct error *err)
{
    static const struct offload_type type = {.work = admit, .free = free_admission};
    autoclose int socket = request(zygote, spawn, err);
    if (socket < 0)
        return NULL;
    struct admission *admission = mem_alloc(sizeof *admission);
    *admission = (struct admission){.socket = socket, .pidfd = -1};
    strv_extend(&admission->cgroups, &spawn->cgroups);
    autofree struct forked_init *init = mem_alloc(sizeof *init);
    if (!offload_start(loop, &type, admission, on_admission, init, err))
        return NULL;
    *init = (struct forked_init){loop, mem_take_fd(&socket), .pidfd = -1, .exited = exited,
                                 .context = context};
    return TAKE(init);
}

pid_t forked_init_pid(const struct forked_init *init)
{
    return init->pid;
}

void forked_init_kill(struct forked_init *init)
{
    init->is_killed = true;
    if (init->pidfd >= 0)
        syscall(SYS_pidfd_send_signal, init->pidfd, SIGKILL, NULL, 0);
    else
        shutdown(init->socket, SHUT_RDWR); /* which ends the admission */
}
