/* The hunks of a unified diff of two texts. */
#pragma once

#include "client/diff/edits.h"
#include "client/diff/output.h"

struct line_counts {
    size_t added;
    size_t removed;
};

/* Adds to `counts`. */
void hunks_write(struct output *out, struct span before, struct span after,
                 struct line_counts *counts);
