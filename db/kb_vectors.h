/* The passages' embeddings: which are still wanted, storing them, and ranking by them. They stay in
 * the file, at a byte for each dimension, and take no memory between searches. It all may block. */
#pragma once

#include "base/strv.h"
#include "db/ranking.h"

#define KB_VECTORS_BATCH_MAX 32

/* Vectors of one model, one after another. */
struct kb_vectors {
    const char *model;
    size_t dimensions;
    size_t count;
    float *numbers;
};

struct kb_vectors_batch {
    int64_t passages[KB_VECTORS_BATCH_MAX];
    struct strv texts;
};

struct kb_vectors_census {
    int64_t embedded; /* by this model */
    int64_t waiting;
    int64_t refused; /* so often that they are not offered again */
};

int kb_vectors_count(sqlite3 *db, const char *model, struct kb_vectors_census *census,
                     struct error *err);
/* Up to `most` of the passages that wait for this model, newest first. Of those that have been
 * refused, it takes only ids below `retry_below`. */
int kb_vectors_wanted(sqlite3 *db, const char *model, size_t most, int64_t retry_below,
                      struct kb_vectors_batch *batch, struct error *err);
/* The newest passages, whether they wait or not. */
int kb_vectors_sample(sqlite3 *db, size_t most, struct kb_vectors_batch *batch, struct error *err);
/* The endpoint works, but refused this passage. A shorter prefix of it is sent next time. */
int kb_vectors_note_refusal(sqlite3 *db, int64_t passage, struct error *err);
int kb_vectors_forget_refusals(sqlite3 *db, struct error *err);
/* Returns 1 if these have the stored vectors' model but another length; else 0 or -errno. */
int kb_vectors_clash(sqlite3 *db, const struct kb_vectors *vectors, struct error *err);
/* Queues every passage for embedding again if the stored vectors are not comparable with these. */
int kb_vectors_adopt(sqlite3 *db, const struct kb_vectors *vectors, struct error *err);
/* After kb_vectors_adopt(). Passages that have gone meanwhile are left out. */
int kb_vectors_store(sqlite3 *db, const struct kb_vectors_batch *batch,
                     const struct kb_vectors *vectors, struct error *err);
/* By cosine with the first of `query`. */
int kb_vectors_rank(sqlite3 *db, const struct kb_vectors *query, const struct ranking_rows *among,
                    struct ranking *best, struct error *err);
