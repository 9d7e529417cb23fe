#include "db/kb_search.h"

#include "base/text.h"
#include "db/kb_format.h"
#include "db/kb_uri.h"

struct findings {
    sqlite3 *db;
    const struct kb_search *search;
    char *expression;  /* for snippets; NULL shows whole passages */
    struct buf items;  /* JSON objects, between commas */
    struct strv shown; /* the URI of each */
};

static int rank(sqlite3 *db, const struct kb_search *search, const struct ranking_rows *among,
                struct ranking *best, struct error *err)
{
    struct ranking_query query = {"words", {2, 1, 1}, search->text, among, .ngrams = true};
    struct ranking by_cosine = {0};
    int result = ranking_by_words(db, &query, best, err);
    if (result < 0 || !search->meaning)
        return result;
    result = kb_vectors_rank(db, search->meaning, among, &by_cosine, err);
    ranking_add_meaning(best, &by_cosine);
    return result;
}

static int add_finding(void *context, sqlite3_stmt *row)
{
    struct findings *findings = context;
    buf_printf(&findings->items, "%s%s", findings->shown.count ? "," : "", database_text(row, 1));
    STRV_ADD(&findings->shown, database_text(row, 0));
    return 0;
}

static int show(struct findings *findings, struct ranking_hit hit, const char *linked_from,
                struct error *err)
{
    static const char sql[] =
        "SELECT uri, json_object('uri', uri, 'line', line,"
        "  iif(?4 IS NULL, 'score', 'linked_from'), ifnull(?4, round(?3, 3)),"
        "  'snippet', ifnull(iif(?2 IS NULL, NULL, (SELECT snippet(words, 1, '', '', '\u2026', 64)"
        "                                             FROM words(?2) WHERE rowid = ?1)), text)) "
        "FROM passages WHERE id = ?1";
    return database_run(findings->db, NULL, sql,
                        DB_VALUES(DB_INT(hit.row), DB_TEXT(findings->expression),
                                  DB_REAL(hit.score), DB_TEXT(linked_from)),
                        add_finding, findings, err);
}

/* The documents that hits link to, in the order of those hits. */
struct linked_documents {
    const struct findings *findings;
    struct strv targets;
    struct strv sources;
};

static int add_target(void *context, sqlite3_stmt *row)
{
    struct linked_documents *linked_documents = context;
    const char *target = database_text(row, 0);
    if (linked_documents->targets.count < linked_documents->findings->search->limit &&
        !strv_contains(&linked_documents->findings->shown, target) &&
        !strv_contains(&linked_documents->targets, target)) {
        STRV_ADD(&linked_documents->targets, target);
        STRV_ADD(&linked_documents->sources, database_text(row, 1));
    }
    return 0;
}

static int add_passages(sqlite3 *db, const char *uri, struct ranking_rows *rows, struct error *err)
{
    return database_run(db, NULL, "SELECT id FROM passages WHERE uri = ?1", DB_VALUES(DB_TEXT(uri)),
                        ranking_add_row, rows, err);
}

/* Its best passage, if one is among those ranked, and otherwise its first. */
static int show_linked(struct findings *findings, const struct ranking *best, const char *uri,
                       const char *linked_from, struct error *err)
{
    autorows struct ranking_rows own = {0};
    int result = add_passages(findings->db, uri, &own, err);
    struct ranking_hit hit = {0};
    if (result < 0 ||
        (result = database_run(findings->db, NULL,
                               "SELECT id FROM passages WHERE uri = ?1 ORDER BY line, id LIMIT 1",
                               DB_VALUES(DB_TEXT(uri)), database_store_int, &hit.row, err)) < 0)
        return result;
    for (size_t i = best->count; i-- > 0;)
        hit = ranking_has_row(&own, best->hits[i].row) ? best->hits[i] : hit;
    return show(findings, hit, linked_from, err);
}

/* The linked documents are ranked again, since they may lie outside the scope. */
static int show_linked_documents(struct findings *findings,
                                 const struct linked_documents *linked_documents, struct error *err)
{
    autorows struct ranking_rows among = {0};
    struct ranking best = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < linked_documents->targets.count; i++)
        result = add_passages(findings->db, linked_documents->targets.items[i], &among, err);
    if (result == 0)
        result = rank(findings->db, findings->search, &among, &best, err);
    for (size_t i = 0; result == 0 && i < linked_documents->targets.count; i++)
        result = show_linked(findings, &best, linked_documents->targets.items[i],
                             linked_documents->sources.items[i], err);
    return result;
}

static int follow_links(struct findings *findings, struct error *err)
{
    struct linked_documents linked_documents = {findings};
    int result = 0;
    for (size_t i = 0; result == 0 && i < findings->shown.count; i++)
        result = database_run(findings->db, NULL,
                              "SELECT target, uri FROM links "
                              "WHERE uri = ?1 AND +target IN (SELECT uri FROM documents)",
                              DB_VALUES(DB_TEXT(findings->shown.items[i])), add_target,
                              &linked_documents, err);
    if (result == 0 && linked_documents.targets.count)
        result = show_linked_documents(findings, &linked_documents, err);
    strv_free(&linked_documents.targets);
    strv_free(&linked_documents.sources);
    return result;
}

static int find(sqlite3 *db, const struct kb_search *search, char **json, struct error *err)
{
    bool scoped = !text_equal(search->scope, KB_URI_ROOT);
    autorows struct ranking_rows among = {0};
    struct ranking best = {0};
    int result =
        !scoped ? 0
                : database_run(db, NULL, "SELECT id FROM passages WHERE" KB_WITHIN,
                               DB_VALUES(DB_TEXT(search->scope)), ranking_add_row, &among, err);
    if (result == 0)
        result = rank(db, search, scoped ? &among : NULL, &best, err);

    /* A semantic match has no position in the passage, so it gets no snippet. */
    autofree char *expression = search->meaning ? NULL : ranking_ngram_expression(search->text);
    struct findings findings = {db, search, expression};
    for (size_t i = 0; result == 0 && i < best.count && i < search->limit; i++)
        result = show(&findings, best.hits[i], NULL, err);
    if (result == 0 && search->follow_links)
        result = follow_links(&findings, err);
    *json = mem_printf("[%s]", buf_text(&findings.items));
    buf_free(&findings.items);
    strv_free(&findings.shown);
    return result;
}

/* In a transaction, or each of its many small queries would take the file's lock anew. */
int kb_search(sqlite3 *db, const struct kb_search *search, char **json, struct error *err)
{
    int result = database_exec(db, "BEGIN", err);
    return result < 0 ? result : database_conclude(db, find(db, search, json, err), err);
}
