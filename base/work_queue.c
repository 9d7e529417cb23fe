#include "base/work_queue.h"

#include <errno.h>
#include <event2/event.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

TAILQ_HEAD(list, work_item);

struct work_queue {
    pthread_t thread;
    sem_t submitted;
    int finished_fd;
    struct event *event;
    size_t open; /* the loop's own count */

    pthread_mutex_t lock; /* for these two */
    struct list waiting;
    struct list finished;
};

static void put(struct work_queue *queue, struct list *list, struct work_item *item)
{
    pthread_mutex_lock(&queue->lock);
    TAILQ_INSERT_TAIL(list, item, link);
    pthread_mutex_unlock(&queue->lock);
}

static struct work_item *take(struct work_queue *queue, struct list *list)
{
    pthread_mutex_lock(&queue->lock);
    struct work_item *item = TAILQ_FIRST(list);
    if (item)
        TAILQ_REMOVE(list, item, link);
    pthread_mutex_unlock(&queue->lock);
    return item;
}

/* A wake-up with an empty queue tells the thread to exit. */
static void *run(void *context)
{
    struct work_queue *queue = context;
    for (;;) {
        if (sem_wait(&queue->submitted) < 0)
            continue;
        struct work_item *item = take(queue, &queue->waiting);
        if (!item)
            return NULL;
        item->result = item->unwanted ? error_set(&item->err, ECANCELED, "it was cancelled")
                                      : item->work(item->context, &item->err);
        put(queue, &queue->finished, item);
        eventfd_write(queue->finished_fd, 1);
    }
}

static void on_finished(evutil_socket_t fd, short what, void *context)
{
    struct work_queue *queue = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    for (struct work_item *item; (item = take(queue, &queue->finished));) {
        if (--queue->open == 0)
            event_del(queue->event);
        item->done(item->context);
    }
}

void work_queue_submit(struct work_queue *queue, struct work_item *item)
{
    if (queue->open++ == 0)
        event_add(queue->event, NULL);
    put(queue, &queue->waiting, item);
    sem_post(&queue->submitted);
}

struct work_queue *work_queue_new(struct event_base *loop, struct error *err)
{
    autofree struct work_queue *queue = mem_alloc(sizeof *queue);
    autoclose int fd = queue->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sem_init(&queue->submitted, 0, 0);
    pthread_mutex_init(&queue->lock, NULL);
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->finished);
    if (fd < 0 || (errno = -thread_start(&queue->thread, run, queue))) {
        error_errno(err, "cannot start a thread for slow work");
        return NULL;
    }
    queue->event = event_new(loop, mem_take_fd(&fd), EV_READ | EV_PERSIST, on_finished, queue);
    return TAKE(queue);
}

void work_queue_free(struct work_queue *queue)
{
    if (!queue)
        return;
    sem_post(&queue->submitted);
    pthread_join(queue->thread, NULL);
    event_free(queue->event);
    close(queue->finished_fd);
    sem_destroy(&queue->submitted);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}
