/* Ranking the rows of an FTS5 table: by the words of a query, and by those and meaning together. */
#pragma once

#include "db/database.h"

/* The option for CREATE VIRTUAL TABLE. A released table keeps it, so it may never change. */
#define RANKING_TOKENIZER "tokenize = 'porter unicode61 remove_diacritics 2'"
#define RANKING_COLUMNS   4
#define RANKING_MAX       256

/* The best rows, best first. A zeroed struct is empty. */
struct ranking {
    size_t count;
    struct ranking_hit {
        int64_t row;
        float score;
    } hits[RANKING_MAX];
};

/* A set of row ids, at a bit for each id up to the highest. A zeroed struct is empty. */
struct ranking_rows {
    uint8_t *bits;
    int64_t end; /* no id is as high */
    size_t count;
};

#define autorows CLEANUP(ranking_free_rows)

struct ranking_query {
    const char *table;
    float weights[RANKING_COLUMNS];   /* of its first columns; no other may be indexed */
    const char *text;                 /* may hold anything */
    const struct ranking_rows *among; /* NULL for all */
    bool ngrams; /* the table has NGRAMS_TOKENIZER, and not RANKING_TOKENIZER */
};

/* Gives NGRAMS_TOKENIZER to the connections that are opened from now on. Opening a file may need it
 * already, to check or migrate its index. */
void ranking_register_ngrams(void);
/* Once for each connection. */
int ranking_install(sqlite3 *db, struct error *err);
/* By BM25, scaled so that an ordinary row that has each of the words once scores 1. */
int ranking_by_words(sqlite3 *db, const struct ranking_query *query, struct ranking *best,
                     struct error *err);
/* Merges a ranking by cosine into one by words. */
void ranking_add_meaning(struct ranking *best, const struct ranking *by_cosine);
/* Keeps the row if it is among the best. Of equals, the first offered comes first. */
void ranking_offer(struct ranking *best, int64_t row, float score);

void ranking_put_row(struct ranking_rows *rows, int64_t row);
/* A database_row that puts the first column in a struct ranking_rows. */
int ranking_add_row(void *rows, sqlite3_stmt *row);
/* NULL has every row. */
bool ranking_has_row(const struct ranking_rows *rows, int64_t row);
void ranking_free_rows(struct ranking_rows *rows);

/* A MATCH expression for any word of `text` that is not a stop word, or NULL if it has no words.
 * `text` may hold anything. The caller frees the result. */
char *ranking_expression(const char *text);
/* The same, for a table that has NGRAMS_TOKENIZER. */
char *ranking_ngram_expression(const char *text);
/* `name`, followed by its words if it is in camel case, so that either form can be found. */
char *ranking_spell_out(const char *name);
