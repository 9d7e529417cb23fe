/* One line of a batch's input: checking it, and turning it into tool calls. */
#pragma once

#include "proto/lines.h"

struct batch_job {
    struct json *id;    /* NULL if the line has none */
    char *memory;       /* bytes, as text; NULL for the profile's limit */
    struct json *calls; /* the params of each: a write_file for each file, and then the program */
};

/* `timeout` is for a job that gives none, or 0. Free the job even after a failure, which still sets
 * `id` if the line is an object. */
int batch_job_parse(struct batch_job *job, const struct line *line, double timeout,
                    struct error *err);
void batch_job_free(struct batch_job *job);
