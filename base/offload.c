#include "base/offload.h"

#include <errno.h>
#include <event2/event.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

#define THREADS_MAX 1024

struct offload {
    const struct offload_type *type;
    void *job;
    pthread_t thread;
    int finished_fd;
    atomic_bool has_one_owner; /* the work has finished, or has been abandoned */

    struct event *event;
    void (*done)(void *context, void *job);
    void *context;
};

static atomic_int threads;

static void release(struct offload *offload)
{
    offload->type->free(offload->job);
    mem_close_at(&offload->finished_fd);
    free(offload);
    threads--;
}

static void *run(void *context)
{
    struct offload *offload = context;
    offload->type->work(offload->job);
    if (atomic_exchange(&offload->has_one_owner, true))
        release(offload);
    else
        eventfd_write(offload->finished_fd, 1);
    return NULL;
}

static void on_finished(evutil_socket_t fd, short what, void *context)
{
    struct offload *offload = context;
    event_free(offload->event);
    pthread_join(offload->thread, NULL);
    offload->done(offload->context, offload->job);
    release(offload);
}

static int start_thread(struct offload *offload, struct error *err)
{
    if (++threads > THREADS_MAX)
        return error_set(err, EBUSY,
                         "%d looks at the file system have not returned; a mount may be hung",
                         THREADS_MAX);
    if ((offload->finished_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (errno = -thread_start(&offload->thread, run, offload)))
        return error_errno(err, "cannot start a thread to look at the file system");
    return 0;
}

struct offload *offload_start(struct event_base *loop, const struct offload_type *type, void *job,
                              void (*done)(void *context, void *job), void *context,
                              struct error *err)
{
    struct offload *offload = mem_alloc(sizeof *offload);
    *offload = (struct offload){type, job, .finished_fd = -1, .done = done, .context = context};
    if (start_thread(offload, err) < 0) {
        release(offload);
        return NULL;
    }
    offload->event = event_new(loop, offload->finished_fd, EV_READ, on_finished, offload);
    event_add(offload->event, NULL);
    return offload;
}

void offload_abandon(struct offload *offload)
{
    if (!offload)
        return;
    pthread_t thread = offload->thread;
    event_free(offload->event);
    if (atomic_exchange(&offload->has_one_owner, true)) {
        pthread_join(thread, NULL); /* all that it has left to do is wake the loop */
        release(offload);
    } else {
        pthread_detach(thread);
    }
}
