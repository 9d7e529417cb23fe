/* Finds the lines that differ between two texts, in constant memory and about linear time.
 *
 * The edits always turn the one text into the other. They are the fewest possible unless the texts
 * differ in hundreds of lines that occur in both. */
#pragma once

#include <stddef.h>

/* Whole lines. Only a text's last line can lack its newline. */
struct span {
    const char *start;
    const char *end;
};

/* One of the two may be empty, and then gives the position. */
struct edit {
    struct span removed;
    struct span added;
};

typedef void edits_visitor(void *context, const struct edit *edit);

/* Visits the edits in order. */
void edits_find(struct span before, struct span after, edits_visitor *visit, void *context);
/* Where the line that starts at `line` ends, after its newline. */
const char *edits_line_end(const char *line, const char *end);
size_t edits_count_lines(struct span text);
