#include "db/ranking.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/buf.h"
#include "base/strv.h"
#include "base/text.h"
#include "db/ngrams.h"

#define TERMS_MAX 32
/* A word in COMMON_ROWS rows or more is common. Once the budget of rows below has been read for
 * common words, the still commoner ones are left out: they cost the most, and rank the least. */
#define COMMON_ROWS 1024
#define ROWS_BUDGET 120000
/* BM25's usual constants. */
#define SATURATION    1.2F
#define LENGTH_EFFECT 0.75F
/* The score for an identical meaning. Matching all of the query's words scores 1. */
#define MEANING_WEIGHT 2

static const char common_words[] =
    " a an and any are as at be by can do does for from how i in into is it me my of on or some"
    " that the their them this to was what when where which who why will with you your ";

/* Runs a statement whose first parameter is a pointer, and whose second, if any, is `text`. */
static int run_with_pointer(sqlite3 *db, const char *sql, void *pointer, const char *type,
                            const char *text, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        return database_error(db, err);
    sqlite3_bind_pointer(statement, 1, pointer, type, NULL);
    if (text)
        sqlite3_bind_text(statement, 2, text, -1, SQLITE_STATIC);
    int result = database_run(db, &statement, sql, NULL, 0, NULL, NULL, err);
    sqlite3_finalize(statement);
    return result;
}

static int find_fts5(sqlite3 *db, fts5_api **api, struct error *err)
{
    return run_with_pointer(db, "SELECT fts5(?1)", api, "fts5_api_ptr", NULL, err);
}

static int install_ngrams(sqlite3 *db, char **message, const sqlite3_api_routines *routines)
{
    fts5_api *api = NULL;
    /* Without FTS5, a connection that has no use for it still opens. */
    return find_fts5(db, &api, NULL) == 0 && api ? ngrams_install(api) : SQLITE_OK;
}

void ranking_register_ngrams(void)
{
    sqlite3_auto_extension((void (*)(void))install_ngrams);
}

static int add_word(void *words, int flags, const char *word, int length, int start, int end)
{
    strv_printf(words, "%.*s", length, word);
    return SQLITE_OK;
}

/* Splits as the table's tokenizer does before stemming, or FTS5 could see a word as a long phrase.
 * Tokenizers come only from a connection, and any connection will do. */
static void split_words(struct strv *words, const char *text, bool ngrams)
{
    const char *options[] = {"remove_diacritics", "2"};
    sqlite3 *db = NULL;
    fts5_api *api = NULL;
    fts5_tokenizer kind;
    Fts5Tokenizer *tokenizer;
    void *context;
    if (sqlite3_open(":memory:", &db) == SQLITE_OK && find_fts5(db, &api, NULL) == 0 && api &&
        api->xFindTokenizer(api, "unicode61", &context, &kind) == SQLITE_OK &&
        kind.xCreate(context, options, COUNT_OF(options), &tokenizer) == SQLITE_OK) {
        if (ngrams)
            ngrams_split_query(&kind, tokenizer, text, words);
        else
            kind.xTokenize(tokenizer, words, FTS5_TOKENIZE_QUERY, text, (int)strlen(text),
                           add_word);
        kind.xDelete(tokenizer);
    }
    sqlite3_close(db);
}

static void add_terms(struct strv *terms, const struct strv *words, bool common_too)
{
    STRV_FOREACH (word, words) {
        autofree char *term = mem_printf("\"%s\"", word);
        if (terms->count < TERMS_MAX && (common_too || !text_is_among(word, common_words)) &&
            !strv_contains(terms, term))
            STRV_ADD(terms, term);
    }
}

static char *expression_of(const char *text, bool ngrams)
{
    autostrv struct strv words = {0};
    autostrv struct strv terms = {0};
    split_words(&words, text, ngrams);
    add_terms(&terms, &words, false);
    if (!terms.count)
        add_terms(&terms, &words, true);
    return terms.count ? strv_join(&terms, " OR ") : NULL;
}

char *ranking_expression(const char *text)
{
    return expression_of(text, false);
}

char *ranking_ngram_expression(const char *text)
{
    return expression_of(text, true);
}

char *ranking_spell_out(const char *name)
{
    autobuf struct buf words = {0};
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        buf_add_char(&words, (char)*at);
        if (islower(at[0]) && isupper(at[1]))
            buf_add_char(&words, ' ');
    }
    return words.length > strlen(name) ? mem_printf("%s %s", name, buf_text(&words))
                                       : mem_strdup(name);
}

void ranking_put_row(struct ranking_rows *rows, int64_t row)
{
    if (row < 0 || row > INT32_MAX) /* only a damaged file has one */
        return;
    if (row >= rows->end) {
        size_t size = (size_t)rows->end / 8;
        size_t larger = (size_t)row / 4 + 1;
        rows->bits = mem_resize(rows->bits, larger, 1);
        memset(rows->bits + size, 0, larger - size);
        rows->end = (int64_t)larger * 8;
    }
    rows->count += !ranking_has_row(rows, row);
    rows->bits[row / 8] |= 1U << row % 8;
}

int ranking_add_row(void *rows, sqlite3_stmt *row)
{
    ranking_put_row(rows, sqlite3_column_int64(row, 0));
    return 0;
}

bool ranking_has_row(const struct ranking_rows *rows, int64_t row)
{
    return !rows || (row >= 0 && row < rows->end && rows->bits[row / 8] >> row % 8 & 1);
}

void ranking_free_rows(struct ranking_rows *rows)
{
    free(rows->bits);
}

void ranking_offer(struct ranking *best, int64_t row, float score)
{
    if (best->count == RANKING_MAX && score <= best->hits[RANKING_MAX - 1].score)
        return;
    size_t place = best->count < RANKING_MAX ? best->count++ : RANKING_MAX - 1;
    for (; place > 0 && best->hits[place - 1].score < score; place--)
        best->hits[place] = best->hits[place - 1];
    best->hits[place] = (struct ranking_hit){row, score};
}

/* FTS5's own bm25() looks up the length of every row that matches, which takes too long when a word
 * is common. Here each word's rows are read once, and lengths only for those that could win. */

struct term {
    const float *weights;
    struct ranking_hit *rows; /* in order of id; the score is the word's weighted count */
    size_t count;
    size_t capacity;
    size_t most; /* rows to read */
    size_t merged;
    float idf;
};

struct tally {
    const struct ranking_query *query;
    struct term terms[TERMS_MAX];
    size_t count;
    float rows; /* in the table */
    float average_length;
};

static int count_in_row(const Fts5ExtensionApi *api, Fts5Context *fts, void *context)
{
    struct term *term = context;
    struct ranking_hit hit = {api->xRowid(fts), 0};
    Fts5PhraseIter places;
    int column;
    int offset;
    int code = api->xPhraseFirst(fts, 0, &places, &column, &offset);
    for (; code == SQLITE_OK && column >= 0; api->xPhraseNext(fts, &places, &column, &offset))
        hit.score += column < RANKING_COLUMNS ? term->weights[column] : 0;
    if (term->count == term->capacity) {
        term->capacity = 2 * term->capacity + 64;
        term->rows = mem_resize(term->rows, term->capacity, sizeof hit);
    }
    term->rows[term->count++] = hit;
    return code == SQLITE_OK && term->count == term->most ? SQLITE_DONE : code;
}

static int read_term(const Fts5ExtensionApi *api, Fts5Context *fts, struct tally *tally,
                     struct term *term, size_t most)
{
    term->count = 0;
    term->most = most;
    int code = api->xQueryPhrase(fts, (int)(term - tally->terms), term, count_in_row);
    term->idf = logf((tally->rows + 1) / ((float)term->count + 0.5F));
    return code;
}

/* Of the terms that were only partly read, the one whose rows lay furthest apart. */
static struct term *least_common(struct tally *tally)
{
    struct term *found = NULL;
    for (struct term *term = tally->terms; term < tally->terms + tally->count; term++)
        if (term->count == term->most &&
            (!found || term->rows[COMMON_ROWS - 1].row > found->rows[COMMON_ROWS - 1].row))
            found = term;
    return found;
}

static int read_terms(const Fts5ExtensionApi *api, Fts5Context *fts, struct tally *tally)
{
    int code = SQLITE_OK;
    for (int i = 0; code == SQLITE_OK && i < api->xPhraseCount(fts) && i < TERMS_MAX; i++) {
        struct term *term = &tally->terms[tally->count++];
        term->weights = tally->query->weights;
        code = read_term(api, fts, tally, term, COMMON_ROWS);
    }
    size_t spent = 0;
    for (struct term *term; code == SQLITE_OK && (term = least_common(tally));
         spent += term->count) {
        if (spent < ROWS_BUDGET) {
            code = read_term(api, fts, tally, term, SIZE_MAX);
        } else {
            term->count = 0;
            term->idf = 0;
        }
    }
    return code;
}

/* An FTS5 auxiliary function, to be called for one row: it fills in the tally that it is given. */
static void take_tally(const Fts5ExtensionApi *api, Fts5Context *fts, sqlite3_context *call,
                       int count, sqlite3_value **arguments)
{
    struct tally *tally = sqlite3_value_pointer(arguments[0], "tally");
    sqlite3_int64 rows = 1;
    sqlite3_int64 words = 0;
    int code = api->xRowCount(fts, &rows);
    if (code == SQLITE_OK)
        code = api->xColumnTotalSize(fts, -1, &words);
    tally->rows = (float)rows;
    tally->average_length = (float)words / (float)rows;
    if (code == SQLITE_OK)
        code = read_terms(api, fts, tally);
    if (code != SQLITE_OK)
        sqlite3_result_error_code(call, code);
}

int ranking_install(sqlite3 *db, struct error *err)
{
    fts5_api *api = NULL;
    int result = find_fts5(db, &api, err);
    if (result == 0 && (!api || api->xCreateFunction(api, "tally", NULL, take_tally, NULL)))
        return error_set(err, ENOSYS, "this SQLite's FTS5 takes no ranking function");
    return result;
}

/* One term's BM25 score in a row. `length` is relative to the average. */
static float bm25_term(const struct term *term, float count, float length)
{
    float damping = SATURATION * (1 - LENGTH_EFFECT + LENGTH_EFFECT * length);
    return term->idf * count * (SATURATION + 1) / (count + damping);
}

/* Merges the terms' lists of rows, scoring each row as if it had the average length. */
static void shortlist(struct tally *tally, struct ranking *best)
{
    for (int64_t row = INT64_MIN, next; row != INT64_MAX; row = next) {
        float score = 0;
        next = INT64_MAX;
        for (struct term *term = tally->terms; term < tally->terms + tally->count; term++) {
            if (term->merged < term->count && term->rows[term->merged].row == row)
                score += bm25_term(term, term->rows[term->merged++].score, 1);
            if (term->merged < term->count && term->rows[term->merged].row < next)
                next = term->rows[term->merged].row;
        }
        if (score > 0 && ranking_has_row(tally->query->among, row))
            ranking_offer(best, row, score);
    }
}

/* A row of FTS5's docsize table holds a big-endian varint for each column. */
static int store_length(void *length, sqlite3_stmt *row)
{
    const unsigned char *sizes = sqlite3_column_blob(row, 0);
    float size = 0;
    for (int i = 0; i < sqlite3_column_bytes(row, 0); i++) {
        size = size * 128 + (float)(sizes[i] & 0x7F);
        if (sizes[i] < 0x80) {
            *(float *)length += size;
            size = 0;
        }
    }
    return 0;
}

static int compare_rows(const void *row, const void *hit)
{
    int64_t left = *(const int64_t *)row;
    int64_t right = ((const struct ranking_hit *)hit)->row;
    return (left > right) - (left < right);
}

static float score_of(const struct tally *tally, int64_t row, float length)
{
    float score = 0;
    float whole = 0;
    for (const struct term *term = tally->terms; term < tally->terms + tally->count; term++) {
        const struct ranking_hit *hit =
            term->count ? bsearch(&row, term->rows, term->count, sizeof *hit, compare_rows) : NULL;
        score += hit ? bm25_term(term, hit->score, length / tally->average_length) : 0;
        whole += term->idf;
    }
    return score / whole;
}

static int rank_tally(sqlite3 *db, struct tally *tally, struct ranking *best, struct error *err)
{
    autofree char *sql = mem_printf("SELECT sz FROM %s_docsize WHERE id = ?1", tally->query->table);
    sqlite3_stmt *statement = NULL;
    struct ranking likely = {0};
    int result = 0;
    shortlist(tally, &likely);
    for (size_t i = 0; result == 0 && i < likely.count; i++) {
        int64_t row = likely.hits[i].row;
        float length = 0;
        result =
            database_run(db, &statement, sql, DB_VALUES(DB_INT(row)), store_length, &length, err);
        ranking_offer(best, row, score_of(tally, row, length));
    }
    sqlite3_finalize(statement);
    return result;
}

int ranking_by_words(sqlite3 *db, const struct ranking_query *query, struct ranking *best,
                     struct error *err)
{
    autofree char *expression = expression_of(query->text, query->ngrams);
    if (!expression)
        return 0;
    autofree char *sql =
        mem_printf("SELECT tally(%s, ?1) FROM %s(?2) LIMIT 1", query->table, query->table);
    struct tally tally = {.query = query};
    int result = run_with_pointer(db, sql, &tally, "tally", expression, err);
    if (result == 0)
        result = rank_tally(db, &tally, best, err);
    for (size_t i = 0; i < tally.count; i++)
        free(tally.terms[i].rows);
    return result;
}

static const struct ranking_hit *find(const struct ranking *ranking, int64_t row)
{
    for (size_t i = 0; i < ranking->count; i++)
        if (ranking->hits[i].row == row)
            return &ranking->hits[i];
    return NULL;
}

/* Matching all of a query's words is strong evidence. Matching one of several is very weak. */
static float keyword_confidence(const struct ranking_hit *by_words)
{
    return by_words->score * by_words->score;
}

/* Scores are added, not ranks, so a paraphrase beats a chance word, and an exact name beats a weak
 * similarity. The cosine of unrelated texts differs by model, so the lowest hit counts as 0. */
void ranking_add_meaning(struct ranking *best, const struct ranking *by_cosine)
{
    const struct ranking by_words = *best;
    float least = by_cosine->count ? by_cosine->hits[by_cosine->count - 1].score : 0;
    best->count = 0;
    for (size_t i = 0; i < by_cosine->count; i++) {
        const struct ranking_hit *hit = &by_cosine->hits[i];
        const struct ranking_hit *words = find(&by_words, hit->row);
        float likeness = (hit->score - least) / fmaxf(1 - least, 0.01F);
        if (words || hit->score > 0)
            ranking_offer(best, hit->row,
                          MEANING_WEIGHT * likeness + (words ? keyword_confidence(words) : 0));
    }
    for (size_t i = 0; i < by_words.count; i++)
        if (!find(by_cosine, by_words.hits[i].row))
            ranking_offer(best, by_words.hits[i].row, keyword_confidence(&by_words.hits[i]));
}
