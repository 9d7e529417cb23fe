/* Iteration over <sys/queue.h> tail queues. By convention the entry is a member called `link`. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#define LIST_EACH(type, item, head)                                                                \
    for (type *item = TAILQ_FIRST(head); item; item = TAILQ_NEXT(item, link)) /* NOLINT */

/* The body may unlink or free `item`, and no other member of the list. */
#define LIST_EACH_SAFE(type, item, head)                                                           \
    for (type *item = TAILQ_FIRST(head), *next_ = NULL;             /* NOLINT */                   \
         item && (next_ = TAILQ_NEXT(item, link), 1); item = next_) /* NOLINT */
