#include "daemon/workspace/queue.h"

#include "base/text.h"

void queue_init(struct queue *queue)
{
    *queue = (struct queue){0};
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->running);
    TAILQ_INIT(&queue->long_lived);
}

bool queue_is_full(const struct queue *queue)
{
    return queue->waiting_count >= QUEUE_MAX || queue->waiting_bytes >= QUEUE_BYTES_MAX;
}

bool queue_is_empty(const struct queue *queue)
{
    return !queue->waiting_count && !queue->running_count && !queue->long_lived_count;
}

void queue_add(struct queue *queue, struct queue_entry *entry)
{
    TAILQ_INSERT_TAIL(&queue->waiting, entry, link);
    queue->waiting_count++;
    queue->waiting_bytes += entry->size;
}

static bool context_is_busy(const struct queue *queue, const char *context)
{
    LIST_EACH (struct queue_entry, running, &queue->running)
        if (context && text_equal(running->context, context))
            return true;
    return false;
}

struct queue_entry *queue_next(const struct queue *queue, size_t parallel)
{
    const struct queue_entry *running = TAILQ_FIRST(&queue->running);
    LIST_EACH (struct queue_entry, entry, &queue->waiting) {
        if (queue->running_count >= parallel || entry->blocked ||
            (running && (running->exclusive || entry->exclusive)))
            break;
        if (!context_is_busy(queue, entry->context))
            return entry;
    }
    return NULL;
}

void queue_start(struct queue *queue, struct queue_entry *entry)
{
    queue_remove(queue, entry);
    if (entry->is_long_lived) {
        TAILQ_INSERT_TAIL(&queue->long_lived, entry, link);
        queue->long_lived_count++;
    } else {
        TAILQ_INSERT_TAIL(&queue->running, entry, link);
        queue->running_count++;
    }
    entry->running = true;
}

void queue_remove(struct queue *queue, struct queue_entry *entry)
{
    if (entry->running && entry->is_long_lived) {
        TAILQ_REMOVE(&queue->long_lived, entry, link);
        queue->long_lived_count--;
    } else if (entry->running) {
        TAILQ_REMOVE(&queue->running, entry, link);
        queue->running_count--;
    } else {
        TAILQ_REMOVE(&queue->waiting, entry, link);
        queue->waiting_count--;
        queue->waiting_bytes -= entry->size;
    }
}
