/* What can be asked of a knowledge base, by tools and by sandboxctl alike: JSON in and JSON out. */
#pragma once

#include "daemon/kb/embeddings.h"

/* All that an operation may touch, since it runs on the thread of a user's store. */
struct operation_context {
    sqlite3 *db;
    struct json *arguments;
    uint64_t max_size;
    char *model;              /* NULL without an endpoint */
    char *embedder_fault;     /* may be NULL */
    struct embeddings *query; /* of "query"; NULL if it was not asked for */
    bool endpoint_works;      /* set by an operation that finds so */
    size_t odd_length;        /* set if the query's vector is unlike the stored ones */
    const char *scope;        /* what the arguments' URI stands for; set by operations_run() */
    struct json *reply;       /* an object, to be filled in */
};

struct kb_operation {
    const char *name;
    /* Fails with -EINVAL for arguments that are wrong. */
    int (*check)(const struct json *arguments, struct error *err);
    int (*run)(struct operation_context *context, struct error *err);
    const char *tool; /* which a user's profile has to offer, unless it is the daemon's owner */
    bool changes;
    bool embeds_query;
};

/* NULL if there is none. */
const struct kb_operation *operations_find(const char *name);
int operations_run(const struct kb_operation *operation, struct operation_context *context,
                   struct error *err);
/* The part of a search's "query" that counts, as a C string. The caller frees it. */
char *operations_query(const struct json *arguments);
