#include "base/work_queue.h"

#include <errno.h>
#include <event2/event.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

TAILQ_HEAD(queue, work_item);

struct work_queue {
    pthread_t thread;
    sem_t submitted;
    int finished_fd;
    struct event *event;
    size_t open; /* the loop's own count */

    pthread_mutex_t lock; /* for these two */
    struct queue waiting;
    struct queue finished;
};

static void put(struct work_queue *work_queue, struct queue *queue, struct work_item *work_item)
{
    pthread_mutex_lock(&work_queue->lock);
    TAILQ_INSERT_TAIL(queue, work_item, link);
    pthread_mutex_unlock(&work_queue->lock);
}

static struct work_item *take(struct work_queue *work_queue, struct queue *queue)
{
    pthread_mutex_lock(&work_queue->lock);
    struct work_item *work_item = TAILQ_FIRST(queue);
    if (work_item)
        TAILQ_REMOVE(queue, work_item, link);
    pthread_mutex_unlock(&work_queue->lock);
    return work_item;
}

/* Being woken with nothing to do is the sign to end. */
static void *run(void *context)
{
    struct work_queue *work_queue = context;
    for (;;) {
        if (sem_wait(&work_queue->submitted) < 0)
            continue;
        struct work_item *work_item = take(work_queue, &work_queue->waiting);
        if (!work_item)
            return NULL;
        work_item->result = work_item->unwanted
                                ? error_set(&work_item->err, ECANCELED, "it was cancelled")
                                : work_item->work(work_item->context, &work_item->err);
        put(work_queue, &work_queue->finished, work_item);
        eventfd_write(work_queue->finished_fd, 1);
    }
}

static void on_finished(evutil_socket_t fd, short what, void *context)
{
    struct work_queue *work_queue = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    for (struct work_item *work_item; (work_item = take(work_queue, &work_queue->finished));) {
        if (--work_queue->open == 0)
            event_del(work_queue->event);
        work_item->done(work_item->context);
    }
}

void work_queue_submit(struct work_queue *work_queue, struct work_item *work_item)
{
    if (work_queue->open++ == 0)
        event_add(work_queue->event, NULL);
    put(work_queue, &work_queue->waiting, work_item);
    sem_post(&work_queue->submitted);
}

struct work_queue *work_queue_new(struct event_base *loop, struct error *err)
{
    autofree struct work_queue *work_queue = mem_alloc(sizeof *work_queue);
    autoclose int fd = work_queue->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sem_init(&work_queue->submitted, 0, 0);
    pthread_mutex_init(&work_queue->lock, NULL);
    TAILQ_INIT(&work_queue->waiting);
    TAILQ_INIT(&work_queue->finished);
    if (fd < 0 || (errno = -thread_start(&work_queue->thread, run, work_queue))) {
        error_errno(err, "cannot start a thread for slow work");
        return NULL;
    }
    work_queue->event =
        event_new(loop, mem_take_fd(&fd), EV_READ | EV_PERSIST, on_finished, work_queue);
    return TAKE(work_queue);
}

void work_queue_free(struct work_queue *work_queue)
{
    if (!work_queue)
        return;
    sem_post(&work_queue->submitted);
    pthread_join(work_queue->thread, NULL);
    event_free(work_queue->event);
    close(work_queue->finished_fd);
    sem_destroy(&work_queue->submitted);
    pthread_mutex_destroy(&work_queue->lock);
    free(work_queue);
}
