#include "db/kb_vectors.h"

#include <math.h>

#define IS_MODEL    " (SELECT name = ?1 FROM model) "
#define STILL_TRIED " refusals < 5 "
#define BLOCK       64

static int store_census(void *context, sqlite3_stmt *row)
{
    struct kb_vectors_census *census = context;
    int64_t passages = sqlite3_column_int64(row, 0);
    bool same_model = sqlite3_column_int(row, 1);
    int64_t unembedded = same_model ? sqlite3_column_int64(row, 2) : passages;
    census->embedded = passages - unembedded;
    census->refused = same_model ? sqlite3_column_int64(row, 3) : 0;
    census->waiting = unembedded - census->refused;
    return 0;
}

int kb_vectors_count(sqlite3 *db, const char *model, struct kb_vectors_census *census,
                     struct error *err)
{
    return database_run(db, NULL,
                        "SELECT (SELECT count(*) FROM passages)," IS_MODEL ","
                        "  (SELECT count(*) FROM unembedded),"
                        "  (SELECT count(*) FROM unembedded WHERE refusals > 0 AND NOT" STILL_TRIED
                        ")",
                        DB_VALUES(DB_TEXT(model)), store_census, census, err);
}

static int add_wanted(void *context, sqlite3_stmt *row)
{
    struct kb_vectors_batch *batch = context;
    batch->passages[batch->texts.count] = sqlite3_column_int64(row, 0);
    STRV_ADD(&batch->texts, database_text(row, 1));
    return 0;
}

/* The vectors of another model are kept until this one has answered: its name may be a slip. */
int kb_vectors_wanted(sqlite3 *db, const char *model, size_t most, struct kb_vectors_batch *batch,
                      struct error *err)
{
    int64_t same_model = 0;
    int result = database_run(db, NULL, "SELECT" IS_MODEL, DB_VALUES(DB_TEXT(model)),
                              database_store_int, &same_model, err);
    const char *sql =
        same_model ? "SELECT id, substr(title || char(10) || text, 1, 2000 >> refusals) "
                     "FROM unembedded CROSS JOIN passages ON id = passage "
                     "WHERE" STILL_TRIED "ORDER BY passage DESC LIMIT ?1"
                   : "SELECT id, title || char(10) || text FROM passages ORDER BY id DESC LIMIT ?1";
    return result < 0
               ? result
               : database_run(db, NULL, sql, DB_VALUES(DB_INT(most)), add_wanted, batch, err);
}

int kb_vectors_note_refusal(sqlite3 *db, int64_t passage, struct error *err)
{
    return database_run(db, NULL,
                        "UPDATE unembedded SET refusals = refusals + 1 WHERE passage = ?1",
                        DB_VALUES(DB_INT(passage)), NULL, NULL, err);
}

static int start_over(sqlite3 *db, const struct kb_vectors *vectors, struct error *err)
{
    int result =
        database_exec(db,
                      "BEGIN IMMEDIATE; DELETE FROM vectors; DELETE FROM unembedded;"
                      "INSERT INTO unembedded (passage) SELECT id FROM passages ORDER BY id",
                      err);
    if (result == 0)
        result = database_run(db, NULL, "UPDATE model SET name = ?1, dimensions = ?2",
                              DB_VALUES(DB_TEXT(vectors->model), DB_INT(vectors->dimensions)), NULL,
                              NULL, err);
    return database_conclude(db, result, err);
}

int kb_vectors_adopt(sqlite3 *db, const struct kb_vectors *vectors, struct error *err)
{
    int64_t dimensions = 0;
    int result =
        database_run(db, NULL, "SELECT dimensions FROM model WHERE name = ?1",
                     DB_VALUES(DB_TEXT(vectors->model)), database_store_int, &dimensions, err);
    if (result < 0 || (size_t)dimensions == vectors->dimensions)
        return result;
    result = start_over(db, vectors, err);
    return result < 0 ? result : dimensions != 0;
}

/* Fills `bytes`, and returns the scale that gives them length 1. */
static float quantise(const float *numbers, size_t dimensions, int8_t *bytes)
{
    float largest = 0;
    float squares = 0;
    for (size_t i = 0; i < dimensions; i++)
        largest = fmaxf(largest, fabsf(numbers[i]));
    for (size_t i = 0; i < dimensions; i++) {
        bytes[i] = (int8_t)(largest > 0 ? lroundf(numbers[i] / largest * INT8_MAX) : 0);
        squares += (float)(bytes[i] * bytes[i]);
    }
    return squares > 0 ? 1 / sqrtf(squares) : 0;
}

int kb_vectors_store(sqlite3 *db, const struct kb_vectors_batch *batch,
                     const struct kb_vectors *vectors, struct error *err)
{
    size_t dimensions = vectors->dimensions;
    autofree int8_t *bytes = mem_alloc(dimensions);
    int result = database_exec(db, "BEGIN IMMEDIATE", err);
    for (size_t i = 0; result == 0 && i < vectors->count; i++) {
        struct database_value passage = DB_INT(batch->passages[i]);
        float scale = quantise(vectors->numbers + i * dimensions, dimensions, bytes);
        result = database_run(db, NULL, "DELETE FROM unembedded WHERE passage = ?1",
                              DB_VALUES(passage), NULL, NULL, err);
        if (result == 0 && sqlite3_changes(db))
            result = database_run(db, NULL, "INSERT INTO vectors VALUES (?1, ?2, ?3)",
                                  DB_VALUES(passage, DB_REAL(scale), DB_BLOB(bytes, dimensions)),
                                  NULL, NULL, err);
    }
    return database_conclude(db, result, err);
}

/* Compilers turn a loop of fixed length into vector instructions even at -O2. */
static int32_t dot_product(const int16_t *a, const int8_t *b, size_t dimensions)
{
    int32_t sum = 0;
    for (; dimensions >= BLOCK; a += BLOCK, b += BLOCK, dimensions -= BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            sum += a[i] * b[i];
    for (size_t i = 0; i < dimensions; i++)
        sum += a[i] * b[i];
    return sum;
}

struct scan {
    const int16_t *query; /* widened once, instead of for every row */
    size_t dimensions;
    float scale;
    struct ranking *best;
};

static int compare(void *context, sqlite3_stmt *row)
{
    const struct scan *scan = context;
    int64_t passage = sqlite3_column_int64(row, 0);
    const int8_t *vector = sqlite3_column_blob(row, 2);
    if ((size_t)sqlite3_column_bytes(row, 2) == scan->dimensions)
        ranking_offer(scan->best, passage,
                      (float)dot_product(scan->query, vector, scan->dimensions) * scan->scale *
                          (float)sqlite3_column_double(row, 1));
    return 0;
}

/* Each run of neighbouring ids is one query, so that only what is in the scope is read. */
static int compare_among(sqlite3 *db, struct ranking_rows *among, struct scan *scan,
                         struct error *err)
{
    static const char sql[] =
        "SELECT passage, scale, vector FROM vectors WHERE passage BETWEEN ?1 AND ?2";
    if (!among)
        return database_run(db, NULL, sql, DB_VALUES(DB_INT(0), DB_INT(INT64_MAX)), compare, scan,
                            err);
    size_t count;
    const int64_t *ids = ranking_sorted_rows(among, &count);
    sqlite3_stmt *statement = NULL;
    int result = 0;
    for (size_t first = 0, next = 0; result == 0 && first < count; first = next) {
        do
            next++;
        while (next < count && ids[next] == ids[next - 1] + 1);
        result =
            database_run(db, &statement, sql, DB_VALUES(DB_INT(ids[first]), DB_INT(ids[next - 1])),
                         compare, scan, err);
    }
    sqlite3_finalize(statement);
    return result;
}

int kb_vectors_rank(sqlite3 *db, const struct kb_vectors *query, struct ranking_rows *among,
                    struct ranking *best, struct error *err)
{
    autofree int8_t *bytes = mem_alloc(query->dimensions);
    autofree int16_t *wide = mem_resize(NULL, query->dimensions, sizeof *wide);
    struct scan scan = {wide, query->dimensions, quantise(query->numbers, query->dimensions, bytes),
                        best};
    for (size_t i = 0; i < query->dimensions; i++)
        wide[i] = (int16_t)bytes[i];
    return compare_among(db, among, &scan, err);
}
