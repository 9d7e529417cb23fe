/* Cutting a document into the passages that are ranked, and into the lines that are paged. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Set `text` and `end`, and zero the rest. The text is UTF-8, and ends with a NUL. */
struct kb_passages {
    const char *text; /* of the passage */
    const char *end;  /* of the document */
    size_t length;
    size_t line;         /* where it starts, from 1 */
    const char *heading; /* the last one in Markdown's style up to its start, or NULL */
    size_t heading_length;

    /* Private. */
    const char *next_line;
    bool fenced;
};

/* Moves to the next passage, if there is one. An empty document has one. */
bool kb_passages_next(struct kb_passages *passages);
/* Where the next line starts. A very long line counts as several, so that any can be paged. */
const char *kb_passages_after_line(const char *line, const char *end);
