#include "base/child.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct child {
    pid_t pid;
    int pidfd;
    struct event *event;
    child_exited *exited;
    void *context;
};

static void on_exit_event(evutil_socket_t fd, short what, void *context)
{
    struct child *child = context;
    int status = 0;
    waitpid(child->pid, &status, 0);
    child->pid = 0;
    event_free(child->event);
    close(child->pidfd);
    if (child->exited)
        child->exited(child->context,
                      WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    free(child);
}

struct child *child_start(struct event_base *loop, const struct spawn *spawn, child_exited *exited,
                          void *context, struct error *err)
{
    pid_t pid = spawn_start(spawn, err);
    if (pid < 0)
        return NULL;
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        error_errno(err, "cannot watch %s", spawn->argv.items[0]);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return NULL;
    }
    struct child *child = mem_alloc(sizeof *child);
    *child = (struct child){pid, pidfd, event_new(loop, pidfd, EV_READ, on_exit_event, child),
                            exited, context};
    event_add(child->event, NULL);
    return child;
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

void child_signal(struct child *child, int number)
{
    /* It has no group of its own for an instant after the fork. */
    if (child->pid && kill(-child->pid, number) < 0)
        kill(child->pid, number);
}

void child_abandon(struct child *child)
{
    if (!child)
        return;
    child->exited = NULL;
    child_signal(child, SIGKILL);
}
