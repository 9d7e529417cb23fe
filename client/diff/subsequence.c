#include "client/diff/subsequence.h"

#include <stdbool.h>
#include <string.h>

#include "base/mem.h"

#define EDITS_MAX 256 /* in one search, which takes at most this many steps for each item */

struct occurrence {
    int count;
    int last; /* an index in the sequence's `items` */
};

/* An array without the items that the other one lacks. */
struct sequence {
    struct occurrence *occurrences; /* by number */
    int *items;
    int *origins; /* each item's index in the whole array */
    int count;
};

struct point {
    int x; /* in a */
    int y; /* in b */
};

struct search {
    struct sequence a;
    struct sequence b;
    int *partners;
    /* [d][i]: the furthest x after d edits, i of which are deletions; or -1. */
    int (*furthest)[EDITS_MAX + 1];
};

static void pair(const struct search *search, struct point at)
{
    search->partners[search->a.origins[at.x]] = search->b.origins[at.y];
}

static struct point point_at(struct point start, int x, int edits, int deletions)
{
    return (struct point){x, start.y + (x - start.x) - deletions + (edits - deletions)};
}

/* The x after the last of these edits, or -1 if they lead past `end`. */
static int take_edit(const struct search *search, struct point start, struct point end, int edits,
                     int deletions, bool *is_deletion)
{
    if (edits == 0)
        return start.x;
    const int *row = search->furthest[edits - 1];
    int inserted = deletions < edits ? row[deletions] : -1;
    int deleted = deletions > 0 && row[deletions - 1] >= 0 ? row[deletions - 1] + 1 : -1;
    if (point_at(start, inserted, edits, deletions).y > end.y)
        inserted = -1;
    *is_deletion = deleted > inserted && deleted <= end.x;
    return *is_deletion ? deleted : inserted;
}

static void pair_path(const struct search *search, struct point start, struct point end, int edits,
                      int deletions)
{
    for (; edits >= 0; edits--) {
        bool is_deletion = false;
        for (int x = take_edit(search, start, end, edits, deletions, &is_deletion);
             x < search->furthest[edits][deletions]; x++)
            pair(search, point_at(start, x, edits, deletions));
        deletions -= is_deletion;
    }
}

/* Pairs the items on the path that gets furthest with EDITS_MAX edits, and returns its end. */
static struct point advance(const struct search *search, struct point start, struct point end)
{
    struct point best = {-1, -1};
    int best_edits = 0;
    int best_deletions = 0;
    for (int edits = 0; edits <= EDITS_MAX && (best.x < end.x || best.y < end.y); edits++) {
        for (int deletions = 0; deletions <= edits; deletions++) {
            bool is_deletion;
            int x = take_edit(search, start, end, edits, deletions, &is_deletion);
            struct point at = point_at(start, x, edits, deletions);
            while (x >= 0 && at.x < end.x && at.y < end.y &&
                   search->a.items[at.x] == search->b.items[at.y])
                at = (struct point){at.x + 1, at.y + 1};
            search->furthest[edits][deletions] = at.x;
            if (x >= 0 && at.x + at.y > best.x + best.y) {
                best = at;
                best_edits = edits;
                best_deletions = deletions;
            }
        }
    }
    pair_path(search, start, end, best_edits, best_deletions);
    return best;
}

static void match_gap(const struct search *search, struct point at, struct point end)
{
    while (at.x < end.x && at.y < end.y)
        at = advance(search, at, end);
}

/* The index in b of a's item, if each has it once; or -1. */
static int unique_partner(const struct search *search, int x)
{
    int number = search->a.items[x];
    const struct occurrence *in_b = &search->b.occurrences[number];
    return search->a.occurrences[number].count == 1 && in_b->count == 1 ? in_b->last : -1;
}

/* Pairs the most unique items that are in the same order in both, and then what lies between. */
static void match_around_unique(const struct search *search, struct point end)
{
    /* tails[n] ends the best chain of n + 1 items, and previous[] links each chain backwards. */
    autofree int *tails = mem_resize(NULL, (size_t)end.x + 1, sizeof(int));
    autofree int *previous = mem_resize(NULL, (size_t)end.x + 1, sizeof(int));
    int longest = 0;
    for (int x = 0; x < end.x; x++) {
        int y = unique_partner(search, x);
        if (y < 0)
            continue;
        int low = 0;
        for (int high = longest; low < high;) {
            int middle = (low + high) / 2;
            if (unique_partner(search, tails[middle]) < y)
                low = middle + 1;
            else
                high = middle;
        }
        previous[x] = low ? tails[low - 1] : -1;
        tails[low] = x;
        longest += low == longest;
    }
    for (int x = longest ? tails[longest - 1] : -1; x >= 0; x = previous[x]) {
        struct point anchor = {x, unique_partner(search, x)};
        pair(search, anchor);
        match_gap(search, (struct point){anchor.x + 1, anchor.y + 1}, end);
        end = anchor;
    }
    match_gap(search, (struct point){0, 0}, end);
}

static struct sequence count_items(const int *items, int count, int range)
{
    struct sequence sequence = {mem_alloc((size_t)range * sizeof(struct occurrence)),
                                mem_resize(NULL, (size_t)count + 1, sizeof(int)),
                                mem_resize(NULL, (size_t)count + 1, sizeof(int))};
    for (int i = 0; i < count; i++)
        sequence.occurrences[items[i]].count++;
    return sequence;
}

static void keep_shared(struct sequence *sequence, const int *items, int count,
                        const struct sequence *other)
{
    for (int i = 0; i < count; i++) {
        if (!other->occurrences[items[i]].count)
            continue;
        sequence->occurrences[items[i]].last = sequence->count;
        sequence->origins[sequence->count] = i;
        sequence->items[sequence->count++] = items[i];
    }
}

static void free_sequence(struct sequence *sequence)
{
    free(sequence->occurrences);
    free(sequence->items);
    free(sequence->origins);
}

int *subsequence_match(const int *a, int a_count, const int *b, int b_count, int range)
{
    size_t size = ((size_t)a_count + 1) * sizeof(int);
    struct search search = {count_items(a, a_count, range), count_items(b, b_count, range),
                            memset(mem_alloc(size), -1, size),
                            mem_resize(NULL, EDITS_MAX + 1, sizeof *search.furthest)};
    keep_shared(&search.a, a, a_count, &search.b);
    keep_shared(&search.b, b, b_count, &search.a);
    struct point end = {search.a.count, search.b.count};
    struct point reached = advance(&search, (struct point){0, 0}, end);
    if (reached.x < end.x || reached.y < end.y) {
        memset(search.partners, -1, size);
        match_around_unique(&search, end);
    }
    free_sequence(&search.a);
    free_sequence(&search.b);
    free(search.furthest);
    return search.partners;
}
