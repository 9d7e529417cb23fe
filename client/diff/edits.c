#include "client/diff/edits.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>

#include "base/mem.h"
#include "client/diff/subsequence.h"

#define WINDOW_LINES (256 * 1024) /* of each text, compared at a time */

struct window {
    const char **starts; /* of each line, and then the end of the last */
    int *numbers;        /* equal lines have the same */
    int count;
};

/* A hash table of the lines of both windows. A line's number is its slot. */
struct numbering {
    struct span *slots;
    size_t size; /* a power of two */
    uint64_t seed;
};

const char *edits_line_end(const char *line, const char *end)
{
    const char *newline = memchr(line, '\n', (size_t)(end - line));
    return newline ? newline + 1 : end;
}

size_t edits_count_lines(struct span text)
{
    size_t count = 0;
    for (; text.start < text.end; text.start = edits_line_end(text.start, text.end))
        count++;
    return count;
}

static int number_line(const struct numbering *numbering, struct span line)
{
    size_t length = (size_t)(line.end - line.start);
    uint64_t hash = numbering->seed;
    for (size_t i = 0; i < length; i++) {
        hash = (hash ^ (unsigned char)line.start[i]) * 0x9E3779B97F4A7C15;
        hash ^= hash >> 32;
    }
    for (;; hash++) {
        struct span *slot = &numbering->slots[hash & (numbering->size - 1)];
        if (!slot->start)
            *slot = line;
        if ((size_t)(slot->end - slot->start) == length && !memcmp(slot->start, line.start, length))
            return (int)(slot - numbering->slots);
    }
}

static struct window open_window(struct span text)
{
    size_t bytes = (size_t)(text.end - text.start);
    size_t most = bytes < (size_t)WINDOW_LINES ? bytes : (size_t)WINDOW_LINES;
    struct window window = {mem_resize(NULL, most + 1, sizeof(char *)),
                            mem_resize(NULL, most + 1, sizeof(int))};
    for (; text.start < text.end && window.count < WINDOW_LINES;
         text.start = edits_line_end(text.start, text.end))
        window.starts[window.count++] = text.start;
    window.starts[window.count] = text.start;
    return window;
}

static void close_window(struct window *window)
{
    free(window->starts);
    free(window->numbers);
}

static struct span lines_of(const struct window *window, int first, int end)
{
    return (struct span){window->starts[first], window->starts[end]};
}

/* Returns what subsequence_match() does. */
static int *match_lines(const struct window *old, const struct window *new)
{
    struct numbering numbering = {.size = 2};
    while (numbering.size < 2 * (size_t)(old->count + new->count))
        numbering.size *= 2;
    autofree struct span *slots = mem_alloc(numbering.size * sizeof *slots);
    numbering.slots = slots;
    /* With a known seed, a file could be made of lines that collide. */
    if (getentropy(&numbering.seed, sizeof numbering.seed) < 0)
        abort();
    for (int i = 0; i < old->count; i++)
        old->numbers[i] = number_line(&numbering, lines_of(old, i, i + 1));
    for (int i = 0; i < new->count; i++)
        new->numbers[i] = number_line(&numbering, lines_of(new, i, i + 1));
    return subsequence_match(old->numbers, old->count, new->numbers, new->count,
                             (int)numbering.size);
}

/* Visits the edits at the start of the two texts, and moves the starts past them. */
static void compare_windows(struct span *before, struct span *after, edits_visitor *visit,
                            void *context)
{
    CLEANUP(close_window) struct window old = open_window(*before);
    CLEANUP(close_window) struct window new = open_window(*after);
    autofree int *partners = match_lines(&old, &new);
    int x = 0;
    int y = 0;
    for (int i = 0; i < old.count; i++) {
        if (partners[i] < 0)
            continue;
        if (i > x || partners[i] > y)
            visit(context, &(struct edit){lines_of(&old, x, i), lines_of(&new, y, partners[i])});
        x = i + 1;
        y = partners[i] + 1;
    }
    /* The lines after the last match may match in the next window, unless that is too slow. */
    bool is_last = old.starts[old.count] == before->end && new.starts[new.count] == after->end;
    if (is_last || x + y < WINDOW_LINES / 4) {
        if (x < old.count || y < new.count)
            visit(context,
                  &(struct edit){lines_of(&old, x, old.count), lines_of(&new, y, new.count)});
        x = old.count;
        y = new.count;
    }
    before->start = old.starts[x];
    after->start = new.starts[y];
}

static void skip_common_start(struct span *before, struct span *after)
{
    for (const char *a = before->start, *b = after->start;
         a < before->end && b < after->end && *a == *b; a++, b++) {
        if (*a == '\n') {
            before->start = a + 1;
            after->start = b + 1;
        }
    }
}

static void skip_common_end(struct span *before, struct span *after)
{
    for (const char *a = before->end, *b = after->end;
         a > before->start && b > after->start && a[-1] == b[-1]; a--, b--) {
        if (a[-1] == '\n') {
            before->end = a;
            after->end = b;
        }
    }
}

void edits_find(struct span before, struct span after, edits_visitor *visit, void *context)
{
    skip_common_start(&before, &after);
    skip_common_end(&before, &after);
    while (before.start < before.end && after.start < after.end)
        compare_windows(&before, &after, visit, context);
    if (before.start < before.end || after.start < after.end)
        visit(context, &(struct edit){before, after});
}
