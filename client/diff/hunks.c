#include "client/diff/hunks.h"

#include <string.h>

#define CONTEXT_LINES 3
#define EDITS_MAX     65536 /* in a hunk; the last one grows to take in any more */

struct position {
    const char *at;
    size_t line; /* from 0 */
};

struct hunks {
    struct output *out;
    struct line_counts *counts;
    struct span before;
    struct position in_before; /* of the last hunk that was written */
    struct position in_after;
    struct edit *edits; /* of the hunk that is not yet written */
    size_t count;
};

static const char *lines_back(const char *at, const char *start, int count)
{
    for (; count > 0 && at > start; count--) {
        const char *newline = memrchr(start, '\n', (size_t)(at - 1 - start));
        at = newline ? newline + 1 : start;
    }
    return at;
}

static const char *lines_on(const char *at, const char *end, int count)
{
    for (; count > 0 && at < end; count--)
        at = edits_line_end(at, end);
    return at;
}

/* Returns how many there were. */
static size_t write_lines(struct output *out, const char *sign, struct span text)
{
    size_t count = 0;
    for (const char *end; text.start < text.end; text.start = end, count++) {
        end = edits_line_end(text.start, text.end);
        output_add(out, sign, 1);
        output_add(out, text.start, (size_t)(end - text.start));
        if (end[-1] != '\n')
            output_printf(out, "\n\\ No newline at end of file\n");
    }
    return count;
}

/* An empty range is named by the line before it. */
static void write_range(struct output *out, char sign, struct position *position, struct span range)
{
    position->line += edits_count_lines((struct span){position->at, range.start});
    position->at = range.start;
    size_t count = edits_count_lines(range);
    output_printf(out, " %c%zu", sign, position->line + (count > 0));
    if (count != 1)
        output_printf(out, ",%zu", count);
}

static void write_hunk(struct hunks *hunks)
{
    const struct edit *first = hunks->edits;
    const struct edit *last = first + hunks->count - 1;
    struct span old = {lines_back(first->removed.start, hunks->before.start, CONTEXT_LINES),
                       lines_on(last->removed.end, hunks->before.end, CONTEXT_LINES)};
    struct span new = {first->added.start - (first->removed.start - old.start),
                       last->added.end + (old.end - last->removed.end)};
    output_printf(hunks->out, "@@");
    write_range(hunks->out, '-', &hunks->in_before, old);
    write_range(hunks->out, '+', &hunks->in_after, new);
    output_printf(hunks->out, " @@\n");
    for (const struct edit *edit = first; edit <= last; edit++) {
        write_lines(hunks->out, " ", (struct span){old.start, edit->removed.start});
        hunks->counts->removed += write_lines(hunks->out, "-", edit->removed);
        hunks->counts->added += write_lines(hunks->out, "+", edit->added);
        old.start = edit->removed.end;
    }
    write_lines(hunks->out, " ", old);
    hunks->count = 0;
}

static void add_edit(void *context, const struct edit *edit)
{
    struct hunks *hunks = context;
    if (hunks->count) {
        struct edit *last = &hunks->edits[hunks->count - 1];
        const char *start = edit->removed.start;
        if (lines_on(last->removed.end, start, 2 * CONTEXT_LINES) < start) {
            write_hunk(hunks);
        } else if (last->removed.end == start || hunks->count == EDITS_MAX) {
            last->removed.end = edit->removed.end;
            last->added.end = edit->added.end;
            return;
        }
    }
    hunks->edits[hunks->count++] = *edit;
}

void hunks_write(struct output *out, struct span before, struct span after,
                 struct line_counts *counts)
{
    autofree struct edit *edits = mem_resize(NULL, EDITS_MAX, sizeof *edits);
    struct hunks hunks = {out, counts, before, {before.start}, {after.start}, edits};
    edits_find(before, after, add_edit, &hunks);
    if (hunks.count)
        write_hunk(&hunks);
}
