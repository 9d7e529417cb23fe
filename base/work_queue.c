#include "base/work_queue.h"

#include <errno.h>
#include <event2/event.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

TAILQ_HEAD(queue, errand);

struct errands {
    pthread_t thread;
    sem_t submitted;
    int finished_fd;
    struct event *event;
    size_t open; /* the loop's own count */

    pthread_mutex_t lock; /* for these two */
    struct queue waiting;
    struct queue finished;
};

static void put(struct errands *errands, struct queue *queue, struct errand *errand)
{
    pthread_mutex_lock(&errands->lock);
    TAILQ_INSERT_TAIL(queue, errand, link);
    pthread_mutex_unlock(&errands->lock);
}

static struct errand *take(struct errands *errands, struct queue *queue)
{
    pthread_mutex_lock(&errands->lock);
    struct errand *errand = TAILQ_FIRST(queue);
    if (errand)
        TAILQ_REMOVE(queue, errand, link);
    pthread_mutex_unlock(&errands->lock);
    return errand;
}

/* Being woken with nothing to do is the sign to end. */
static void *run(void *context)
{
    struct errands *errands = context;
    for (;;) {
        if (sem_wait(&errands->submitted) < 0)
            continue;
        struct errand *errand = take(errands, &errands->waiting);
        if (!errand)
            return NULL;
        errand->result = errand->unwanted ? error_set(&errand->err, ECANCELED, "it was cancelled")
                                          : errand->work(errand->context, &errand->err);
        put(errands, &errands->finished, errand);
        eventfd_write(errands->finished_fd, 1);
    }
}

static void on_finished(evutil_socket_t fd, short what, void *context)
{
    struct errands *errands = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    for (struct errand *errand; (errand = take(errands, &errands->finished));) {
        if (--errands->open == 0)
            event_del(errands->event);
        errand->done(errand->context);
    }
}

void errands_submit(struct errands *errands, struct errand *errand)
{
    if (errands->open++ == 0)
        event_add(errands->event, NULL);
    put(errands, &errands->waiting, errand);
    sem_post(&errands->submitted);
}

struct errands *errands_new(struct event_base *loop, struct error *err)
{
    autofree struct errands *errands = mem_alloc(sizeof *errands);
    autoclose int fd = errands->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sem_init(&errands->submitted, 0, 0);
    pthread_mutex_init(&errands->lock, NULL);
    TAILQ_INIT(&errands->waiting);
    TAILQ_INIT(&errands->finished);
    if (fd < 0 || (errno = -thread_start(&errands->thread, run, errands))) {
        error_errno(err, "cannot start a thread for slow work");
        return NULL;
    }
    errands->event = event_new(loop, mem_take_fd(&fd), EV_READ | EV_PERSIST, on_finished, errands);
    return TAKE(errands);
}

void errands_free(struct errands *errands)
{
    if (!errands)
        return;
    sem_post(&errands->submitted);
    pthread_join(errands->thread, NULL);
    event_free(errands->event);
    close(errands->finished_fd);
    sem_destroy(&errands->submitted);
    pthread_mutex_destroy(&errands->lock);
    free(errands);
}
