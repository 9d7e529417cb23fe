#include "db/kb_vectors.h"

#include <math.h>

#include "base/buf.h"

#define IS_MODEL    " (SELECT name = ?1 FROM model) "
#define STILL_TRIED " refusals < 5 "
#define BLOCK       64
#define SHORTLIST   1024 /* passages whose whole vectors are compared */
#define GRADES      1024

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

int kb_vectors_sample(sqlite3 *db, size_t most, struct kb_vectors_batch *batch, struct error *err)
{
    return database_run(
        db, NULL, "SELECT id, title || char(10) || text FROM passages ORDER BY id DESC LIMIT ?1",
        DB_VALUES(DB_INT(most)), add_wanted, batch, err);
}

/* Another model's vectors are kept until this one has answered: its name may be a typo. */
int kb_vectors_wanted(sqlite3 *db, const char *model, size_t most, int64_t retry_below,
                      struct kb_vectors_batch *batch, struct error *err)
{
    int64_t same_model = 0;
    int result = database_run(db, NULL, "SELECT" IS_MODEL, DB_VALUES(DB_TEXT(model)),
                              database_store_int, &same_model, err);
    if (result < 0)
        return result;
    if (!same_model)
        return kb_vectors_sample(db, most, batch, err);
    return database_run(db, NULL,
                        "SELECT id, substr(title || char(10) || text, 1, 2000 >> refusals) "
                        "FROM unembedded CROSS JOIN passages ON id = passage "
                        "WHERE refusals = 0 OR (+passage < ?2 AND" STILL_TRIED ") "
                        "ORDER BY passage DESC LIMIT ?1",
                        DB_VALUES(DB_INT(most), DB_INT(retry_below)), add_wanted, batch, err);
}

int kb_vectors_forget_refusals(sqlite3 *db, struct error *err)
{
    return database_exec(db, "UPDATE unembedded SET refusals = 0 WHERE refusals > 0", err);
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

/* Leaves `dimensions` as it is if the stored vectors are another model's. */
static int find_length(sqlite3 *db, const char *model, int64_t *dimensions, struct error *err)
{
    return database_run(db, NULL, "SELECT dimensions FROM model WHERE name = ?1",
                        DB_VALUES(DB_TEXT(model)), database_store_int, dimensions, err);
}

int kb_vectors_clash(sqlite3 *db, const struct kb_vectors *vectors, struct error *err)
{
    int64_t dimensions = 0;
    int result = find_length(db, vectors->model, &dimensions, err);
    return result < 0 ? result : dimensions && (size_t)dimensions != vectors->dimensions;
}

int kb_vectors_adopt(sqlite3 *db, const struct kb_vectors *vectors, struct error *err)
{
    int64_t dimensions = 0;
    int result = find_length(db, vectors->model, &dimensions, err);
    return result < 0 || (size_t)dimensions == vectors->dimensions ? result
                                                                   : start_over(db, vectors, err);
}

static size_t size_of_signs(size_t dimensions)
{
    return (dimensions + 7) / 8;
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

static int insert(sqlite3 *db, int64_t passage, const float *numbers, size_t dimensions,
                  struct error *err)
{
    autofree int8_t *bytes = mem_alloc(dimensions);
    autofree uint8_t *signs = mem_alloc(size_of_signs(dimensions));
    float scale = quantise(numbers, dimensions, bytes);
    for (size_t i = 0; i < dimensions; i++)
        signs[i / 8] |= (numbers[i] > 0) << i % 8;
    return database_run(db, NULL, "INSERT INTO vectors VALUES (?1, ?2, ?3, ?4)",
                        DB_VALUES(DB_INT(passage), DB_REAL(scale),
                                  DB_BLOB(signs, size_of_signs(dimensions)),
                                  DB_BLOB(bytes, dimensions)),
                        NULL, NULL, err);
}

int kb_vectors_store(sqlite3 *db, const struct kb_vectors_batch *batch,
                     const struct kb_vectors *vectors, struct error *err)
{
    size_t dimensions = vectors->dimensions;
    int result = database_begin(db, err);
    for (size_t i = 0; result == 0 && i < vectors->count; i++) {
        result = database_run(db, NULL, "DELETE FROM unembedded WHERE passage = ?1",
                              DB_VALUES(DB_INT(batch->passages[i])), NULL, NULL, err);
        if (result == 0 && sqlite3_changes(db))
            result =
                insert(db, batch->passages[i], vectors->numbers + i * dimensions, dimensions, err);
    }
    return database_conclude(db, result, err);
}

/* Reading every vector takes too long. So the query is first compared with the signs alone, which
 * are an eighth of the size, and only the passages that do best there are compared in full. */

struct estimate {
    uint32_t passage;
    uint32_t grade; /* below GRADES */
};

struct sign_prefilter {
    const struct ranking_rows *among;
    size_t size;          /* of a vector's signs */
    int16_t (*sums)[256]; /* for each byte of signs: what the query has where its bits are set */
    int32_t lowest;       /* that a passage's sum can be */
    int32_t range;
    struct buf estimates;
    size_t graded[GRADES];
};

static void prepare_prefilter(struct sign_prefilter *prefilter, const int16_t *query,
                              size_t dimensions)
{
    prefilter->size = size_of_signs(dimensions);
    prefilter->sums = mem_alloc(prefilter->size * sizeof *prefilter->sums);
    for (size_t i = 0; i < dimensions; i++) {
        int16_t *sums = prefilter->sums[i / 8];
        size_t bit = 1U << i % 8;
        for (size_t lower = 0; lower < bit; lower++)
            sums[bit + lower] = (int16_t)(sums[lower] + query[i]);
        prefilter->lowest += query[i] < 0 ? query[i] : 0;
        prefilter->range += abs(query[i]);
    }
}

static int estimate(void *context, sqlite3_stmt *row)
{
    struct sign_prefilter *prefilter = context;
    int64_t passage = sqlite3_column_int64(row, 0);
    if (!ranking_has_row(prefilter->among, passage))
        return 0;
    sqlite3_value *value = sqlite3_column_value(row, 1);
    const uint8_t *signs = sqlite3_value_blob(value);
    if ((size_t)sqlite3_value_bytes(value) != prefilter->size)
        return 0;
    int32_t sum = -prefilter->lowest;
    for (size_t i = 0; i < prefilter->size; i++)
        sum += prefilter->sums[i][signs[i]];
    struct estimate found = {(uint32_t)passage, (uint32_t)(sum * GRADES / (prefilter->range + 1))};
    buf_add(&prefilter->estimates, &found, sizeof found);
    prefilter->graded[found.grade]++;
    return 0;
}

static void keep_best(const struct sign_prefilter *prefilter, struct ranking_rows *shortlist)
{
    size_t room = SHORTLIST; /* ends as the room for the lowest passing grade */
    uint32_t pass = GRADES - 1;
    while (pass > 0 && prefilter->graded[pass] < room)
        room -= prefilter->graded[pass--];
    const struct estimate *all = (const struct estimate *)prefilter->estimates.block;
    for (size_t i = 0; i < prefilter->estimates.length / sizeof *all; i++) {
        if (all[i].grade > pass || (all[i].grade == pass && room))
            ranking_put_row(shortlist, all[i].passage);
        room -= all[i].grade == pass && room;
    }
}

static int prefilter_by_signs(sqlite3 *db, const int16_t *query, size_t dimensions,
                              const struct ranking_rows *among, struct ranking_rows *shortlist,
                              struct error *err)
{
    struct sign_prefilter prefilter = {among};
    prepare_prefilter(&prefilter, query, dimensions);
    int result =
        database_run(db, NULL, "SELECT passage, signs FROM vectors INDEXED BY vector_signs", NULL,
                     0, estimate, &prefilter, err);
    keep_best(&prefilter, shortlist);
    buf_free(&prefilter.estimates);
    free(prefilter.sums);
    return result;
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

static int compare_among(sqlite3 *db, const struct ranking_rows *among, struct scan *scan,
                         struct error *err)
{
    sqlite3_stmt *statement = NULL;
    int result = 0;
    for (int64_t id = 0; result == 0 && id < among->end; id++)
        if (ranking_has_row(among, id))
            result = database_run(db, &statement,
                                  "SELECT passage, scale, vector FROM vectors WHERE passage = ?1",
                                  DB_VALUES(DB_INT(id)), compare, scan, err);
    sqlite3_finalize(statement);
    return result;
}

int kb_vectors_rank(sqlite3 *db, const struct kb_vectors *query, const struct ranking_rows *among,
                    struct ranking *best, struct error *err)
{
    autofree int8_t *bytes = mem_alloc(query->dimensions);
    autofree int16_t *wide = mem_resize(NULL, query->dimensions, sizeof *wide);
    struct scan scan = {wide, query->dimensions, quantise(query->numbers, query->dimensions, bytes),
                        best};
    for (size_t i = 0; i < query->dimensions; i++)
        wide[i] = (int16_t)bytes[i];
    if (among && among->count <= SHORTLIST)
        return compare_among(db, among, &scan, err);
    autorows struct ranking_rows shortlist = {0};
    int result = prefilter_by_signs(db, wide, query->dimensions, among, &shortlist, err);
    return result < 0 ? result : compare_among(db, &shortlist, &scan, err);
}
