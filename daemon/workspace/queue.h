/* The order in which a workspace's runs start: first come, first served, but only one at a time in
 * each context. The number and total size of those that wait are bounded. Once a long-lived run has
 * started, it holds up no other. */
#pragma once

#include <stdbool.h>

#include "base/list.h"
#include "base/mem.h"

#define QUEUE_MAX       256
#define QUEUE_BYTES_MAX (64 * MIB)

struct queue_entry {
    TAILQ_ENTRY(queue_entry) link;
    const char *context; /* NULL for none */
    size_t size;         /* bytes that it holds while it waits */
    bool blocked;        /* it cannot start yet, and nothing behind it may overtake it */
    bool exclusive;      /* nothing else may run beside it, or overtake it */
    bool is_long_lived;  /* a background process, a terminal or a forwarded port */
    bool running;        /* set by queue_start() */
};

struct queue {
    TAILQ_HEAD(, queue_entry) waiting;
    TAILQ_HEAD(, queue_entry) running;
    TAILQ_HEAD(, queue_entry) long_lived; /* running too, but not in that list */
    size_t waiting_count;
    size_t waiting_bytes;
    size_t running_count;
    size_t long_lived_count;
};

void queue_init(struct queue *queue);
/* Whether another entry has to be refused. */
bool queue_is_full(const struct queue *queue);
bool queue_is_empty(const struct queue *queue);
void queue_add(struct queue *queue, struct queue_entry *entry);
/* The entry to start next if at most `parallel` may run, or NULL. */
struct queue_entry *queue_next(const struct queue *queue, size_t parallel);
void queue_start(struct queue *queue, struct queue_entry *entry);
/* The entry may be waiting or running. */
void queue_remove(struct queue *queue, struct queue_entry *entry);
