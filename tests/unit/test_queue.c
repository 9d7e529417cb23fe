#include <criterion/criterion.h>

#include "daemon/workspace/queue.h"

static struct queue queue;

static void fill(struct queue_entry *entries, size_t count)
{
    queue_init(&queue);
    for (size_t i = 0; i < count; i++)
        queue_add(&queue, &entries[i]);
}

static struct queue_entry *start_next(size_t parallel)
{
    struct queue_entry *entry = queue_next(&queue, parallel);
    if (entry)
        queue_start(&queue, entry);
    return entry;
}

Test(queue, starts_in_order_up_to_the_parallel_limit)
{
    struct queue_entry entries[3] = {0};
    fill(entries, COUNT_OF(entries));
    cr_assert_eq(start_next(2), &entries[0]);
    cr_assert_eq(start_next(2), &entries[1]);
    cr_assert_null(start_next(2));
    queue_remove(&queue, &entries[1]);
    cr_assert_eq(start_next(2), &entries[2]);
    queue_remove(&queue, &entries[0]);
    cr_assert_not(queue_is_empty(&queue));
    queue_remove(&queue, &entries[2]);
    cr_assert(queue_is_empty(&queue));
}

Test(queue, runs_one_at_a_time_in_a_context_and_lets_others_pass)
{
    struct queue_entry entries[] = {
        {.context = "a"}, {.context = "a"}, {.context = "b"}, {.context = "a"}};
    fill(entries, COUNT_OF(entries));
    cr_assert_eq(start_next(8), &entries[0]);
    cr_assert_eq(start_next(8), &entries[2]);
    cr_assert_null(start_next(8));
    queue_remove(&queue, &entries[0]);
    cr_assert_eq(start_next(8), &entries[1]);
    cr_assert_null(start_next(8));
}

Test(queue, lets_nothing_overtake_a_blocked_entry)
{
    struct queue_entry entries[] = {{.blocked = false}, {.blocked = true}, {.blocked = false}};
    fill(entries, COUNT_OF(entries));
    cr_assert_eq(start_next(8), &entries[0]);
    cr_assert_null(start_next(8));
    entries[1].blocked = false;
    cr_assert_eq(start_next(8), &entries[1]);
}

Test(queue, is_full_by_the_count_of_waiting_entries)
{
    static struct queue_entry entries[QUEUE_MAX];
    fill(entries, QUEUE_MAX);
    cr_assert(queue_is_full(&queue));
    start_next(1);
    cr_assert_not(queue_is_full(&queue));
}

Test(queue, is_full_by_the_size_of_waiting_entries)
{
    struct queue_entry entries[] = {{.size = QUEUE_BYTES_MAX - 1}, {.size = 1}};
    fill(entries, COUNT_OF(entries));
    cr_assert(queue_is_full(&queue));
    queue_remove(&queue, &entries[1]);
    cr_assert_not(queue_is_full(&queue));
    start_next(1);
    cr_assert_eq(queue.waiting_bytes, 0);
}

Test(queue, a_long_lived_entry_waits_its_turn_and_then_holds_up_nothing)
{
    struct queue_entry entries[] = {{.context = "a"},
                                    {.context = "a", .is_long_lived = true},
                                    {.context = "a"},
                                    {.exclusive = true}};
    fill(entries, COUNT_OF(entries));
    cr_assert_eq(start_next(8), &entries[0]);
    cr_assert_null(start_next(8));
    queue_remove(&queue, &entries[0]);
    cr_assert_eq(start_next(1), &entries[1]);
    cr_assert_eq(start_next(1), &entries[2]);
    queue_remove(&queue, &entries[2]);
    cr_assert_eq(start_next(1), &entries[3]);
}

Test(queue, is_not_empty_while_a_long_lived_entry_runs)
{
    struct queue_entry entries[] = {{.is_long_lived = true, .size = 1},
                                    {.is_long_lived = true, .size = 2}};
    fill(entries, COUNT_OF(entries));
    start_next(1);
    queue_remove(&queue, &entries[1]); /* which was still waiting */
    cr_assert_eq(queue.long_lived_count, 1);
    cr_assert_eq(queue.running_count + queue.waiting_count + queue.waiting_bytes, 0);
    cr_assert_not(queue_is_empty(&queue));
    queue_remove(&queue, &entries[0]);
    cr_assert(queue_is_empty(&queue));
}
