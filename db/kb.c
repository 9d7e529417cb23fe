#include "db/kb.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/strv.h"
#include "base/text.h"
#include "base/units.h"
#include "db/kb_format.h"
#include "db/kb_passages.h"
#include "db/kb_uri.h"

#define IS_CURRENT                                                                                 \
    " EXISTS (SELECT 1 FROM documents d WHERE d.uri = v.uri AND d.version = v.version) "
/* The values of a struct kb_document, and whether a row of `versions` differs from them. */
#define DOCUMENT_VALUES(document)                                                                  \
    DB_VALUES(DB_TEXT((document)->uri), DB_TEXT((document)->content),                              \
              DB_TEXT((document)->metadata), DB_TEXT((document)->links),                           \
              DB_INT((document)->links_from_content), DB_TEXT((document)->source))
#define DIFFERS            " (content IS NOT ?2 OR metadata != ?3 OR (links != ?4 AND NOT ?5)) "
#define CURRENT_ROW        " uri = ?1 AND version = (SELECT version FROM documents WHERE uri = ?1) "
#define AS_BOOL(condition) "json(iif(" condition ", 'true', 'false'))"

int kb_resolve(sqlite3 *db, const char *uri, char **scope, struct error *err)
{
    autofree char *folder = kb_uri_folder(uri);
    int64_t is_folder = 0;
    int result =
        database_run(db, NULL,
                     "SELECT NOT EXISTS (SELECT 1 FROM versions WHERE uri = ?2) AND"
                     " EXISTS (SELECT 1 FROM versions WHERE" KB_WITHIN ")",
                     DB_VALUES(DB_TEXT(folder), DB_TEXT(uri)), database_store_int, &is_folder, err);
    *scope = mem_strdup(is_folder || !kb_uri_is_whole(uri) ? folder : uri);
    return result;
}

int kb_conclude(sqlite3 *db, int result, uint64_t most, struct error *err)
{
    int64_t used = 0;
    if (result == 0 && most)
        result = database_run(db, NULL, "SELECT " DATABASE_BYTES_USED, NULL, 0, database_store_int,
                              &used, err);
    if (result == 0 && (uint64_t)used > most)
        result = error_set(err, EDQUOT,
                           "the knowledge base would pass its limit of %s, so this was not written;"
                           " raise kb.max_size, or erase old versions and deleted documents with "
                           "`sandboxctl kb purge`",
                           units_size(most).text);
    return database_conclude(db, result, err);
}

/* Runs statements that all take a URI and a number. */
static int run_each(sqlite3 *db, const char *const *steps, const char *uri, int64_t number,
                    struct error *err)
{
    int result = 0;
    for (; result == 0 && *steps; steps++)
        result = database_run(db, NULL, *steps, DB_VALUES(DB_TEXT(uri), DB_INT(number)), NULL, NULL,
                              err);
    return result;
}

/* Removes the document's other versions from the indexes. */
static int unindex_others(sqlite3 *db, const char *uri, int64_t version, struct error *err)
{
#define STALE " FROM passages WHERE uri = ?1 AND version != ?2"
    static const char *const steps[] = {
        ("INSERT INTO words (words, rowid, title, text, about)"
         " SELECT 'delete', id, title, text, about" STALE " ORDER BY id"),
        ("DELETE FROM vectors WHERE passage IN (SELECT id" STALE ")"),
        ("DELETE FROM unembedded WHERE passage IN (SELECT id" STALE ")"),
        ("DELETE" STALE),
        "DELETE FROM links WHERE uri = ?1",
        "DELETE FROM documents WHERE uri = ?1",
        NULL,
    };
    return run_each(db, steps, uri, version, err);
}

struct indexer {
    sqlite3 *db;
    const char *uri;
    int64_t version;
    char *about; /* the metadata's values, which go with the first passage */
    sqlite3_stmt *keep;
    sqlite3_stmt *add;
};

/* A passage that is unchanged from the last version keeps its row, and so its vector. */
static int put_passage(struct indexer *indexer, const struct kb_passages *passage,
                       struct error *err)
{
    const char *name = strchr(strchr(indexer->uri + strlen(KB_URI_ROOT), '/') + 1, '/') + 1;
    autofree char *about = indexer->about ? TAKE(indexer->about) : mem_strdup("");
    autofree char *title =
        passage->heading
            ? mem_printf("%s: %.*s", name, (int)passage->heading_length, passage->heading)
            : mem_strdup(name);
    autofree char *text = mem_copy(passage->text, passage->length);
    autofree char *digest = text_digest(text);
    const struct database_value values[] = {
        DB_TEXT(indexer->uri), DB_INT(indexer->version), DB_INT(passage->line),
        DB_TEXT(digest),       DB_TEXT(title),           DB_TEXT(text),
        DB_TEXT(about),
    };
    int result = database_run(indexer->db, &indexer->keep,
                              "UPDATE passages SET version = ?2, line = ?3 WHERE id ="
                              " (SELECT id FROM (SELECT * FROM passages WHERE uri = ?1 AND"
                              "    digest = ?4 AND version = ?2 - 1 LIMIT 8)"
                              "  WHERE title = ?5 AND text = ?6 AND about = ?7)",
                              values, COUNT_OF(values), NULL, NULL, err);
    if (result < 0 || sqlite3_changes(indexer->db))
        return result;
    return database_run(indexer->db, &indexer->add,
                        "INSERT INTO passages VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)", values,
                        COUNT_OF(values), NULL, NULL, err);
}

static int put_passages(sqlite3 *db, const struct kb_document *document, int64_t version,
                        struct error *err)
{
    struct indexer indexer = {db, document->uri, version};
    struct kb_passages passages = {document->content, strchr(document->content, '\0')};
    int result = database_run(db, NULL,
                              "SELECT group_concat(atom, ' ') FROM versions, json_tree(metadata) "
                              "WHERE uri = ?1 AND version = ?2",
                              DB_VALUES(DB_TEXT(document->uri), DB_INT(version)),
                              database_store_text, &indexer.about, err);
    while (result == 0 && kb_passages_next(&passages))
        result = put_passage(&indexer, &passages, err);
    sqlite3_finalize(indexer.keep);
    sqlite3_finalize(indexer.add);
    free(indexer.about);
    return result;
}

static int make_current(sqlite3 *db, const struct kb_document *document, int64_t version,
                        struct error *err)
{
    static const char *const index_after[] = {
        ("INSERT INTO words (rowid, title, text, about)"
         " SELECT id, title, text, about FROM passages WHERE id > ?2"),
        "INSERT INTO unembedded (passage) SELECT id FROM passages WHERE id > ?2",
        NULL,
    };
    static const char *const publish[] = {
        "INSERT INTO documents VALUES (?1, ?2)",
        ("INSERT OR IGNORE INTO links SELECT ?1, value FROM versions v, json_each(v.links)"
         " WHERE uri = ?1 AND version = ?2"),
        NULL,
    };
    int64_t last = 0;
    int result = database_run(db, NULL, "SELECT max(id) FROM passages", NULL, 0, database_store_int,
                              &last, err);
    if (result < 0 || (result = put_passages(db, document, version, err)) < 0 ||
        (result = run_each(db, index_after, document->uri, last, err)) < 0 ||
        (result = unindex_others(db, document->uri, version, err)) < 0)
        return result;
    return run_each(db, publish, document->uri, version, err);
}

/* The version is 0 if there is none. */
static int find_current(sqlite3 *db, const char *uri, int64_t *version, struct error *err)
{
    *version = 0;
    return database_run(db, NULL, "SELECT version FROM documents WHERE uri = ?1",
                        DB_VALUES(DB_TEXT(uri)), database_store_int, version, err);
}

int kb_write(sqlite3 *db, const struct kb_document *document, struct kb_outcome *outcome,
             struct error *err)
{
    static const char add[] =
        "INSERT INTO versions SELECT ?1,"
        "  (SELECT ifnull(max(version), 0) + 1 FROM versions WHERE uri = ?1), datetime('now'),"
        "  length(CAST(?2 AS BLOB)), coalesce(?3, metadata, '{}'), coalesce(?4, links, '[]'), ?2,"
        "  ifnull(?6, iif(content = ?2, source, NULL)) "
        "FROM (SELECT 1) LEFT JOIN versions ON" CURRENT_ROW "WHERE" DIFFERS;
    int64_t current = 0;
    int result = find_current(db, document->uri, &current, err);
    if (result == 0)
        result = database_run(db, NULL, add, DOCUMENT_VALUES(document), NULL, NULL, err);
    outcome->changed = sqlite3_changes(db);
    outcome->replaced = outcome->changed && current;
    if (result == 0)
        result = database_run(db, NULL, "SELECT max(version) FROM versions WHERE uri = ?1",
                              DB_VALUES(DB_TEXT(document->uri)), database_store_int,
                              &outcome->version, err);
    return result == 0 && outcome->changed ? make_current(db, document, outcome->version, err)
                                           : result;
}

static int check_source(sqlite3 *db, const struct kb_document *document, struct error *err)
{
    autofree char *other = NULL;
    int result = database_run(db, NULL,
                              "SELECT ifnull(source, '') FROM versions WHERE" CURRENT_ROW
                              "AND (source = ?6) IS NOT TRUE AND" DIFFERS,
                              DOCUMENT_VALUES(document), database_store_text, &other, err);
    if (result < 0 || !other)
        return result;
    return error_set(
        err, EEXIST, "kept as it is; import into another scope, or give --replace, since %s%s",
        *other ? "it was imported from " : "an agent wrote it or its source is unknown", other);
}

int kb_import(sqlite3 *db, const struct kb_document *document, bool replace,
              struct kb_outcome *outcome, struct error *err)
{
    int result = replace ? 0 : check_source(db, document, err);
    if (result < 0 || (result = kb_write(db, document, outcome, err)) < 0 || outcome->changed)
        return result;
    return database_run(
        db, NULL, "UPDATE versions SET source = ?2 WHERE" CURRENT_ROW "AND (source IS NULL OR ?3)",
        DB_VALUES(DB_TEXT(document->uri), DB_TEXT(document->source), DB_INT(replace)), NULL, NULL,
        err);
}

static int explain_absence(sqlite3 *db, const char *uri, int64_t version, struct error *err)
{
    int64_t last = 0;
    int result = database_run(db, NULL, "SELECT max(version) FROM versions WHERE uri = ?1",
                              DB_VALUES(DB_TEXT(uri)), database_store_int, &last, err);
    if (result < 0)
        return result;
    if (!last)
        return error_set(err, ENOENT, "there is no %s; a partial URI lists what there is", uri);
    if (version)
        return error_set(err, ENOENT, "%s has no version %" PRId64 "; its last is %" PRId64, uri,
                         version, last);
    return error_set(err, ENOENT, "%s was deleted; its version %" PRId64 " can be read or restored",
                     uri, last);
}

static int store_texts(void *texts, sqlite3_stmt *row)
{
    for (int i = 0; i < sqlite3_column_count(row); i++)
        STRV_ADD(texts, database_text(row, i));
    return 0;
}

int kb_restore(sqlite3 *db, const char *uri, int64_t version, struct kb_outcome *outcome,
               struct error *err)
{
    autostrv struct strv old = {0};
    int result = database_run(db, NULL,
                              "SELECT content, metadata, links, ifnull(source, '')"
                              " FROM versions v WHERE uri = ?1 AND"
                              " ifnull(version = ?2, NOT" IS_CURRENT ") "
                              "ORDER BY version DESC LIMIT 1",
                              DB_VALUES(DB_TEXT(uri), DB_ID(version)), store_texts, &old, err);
    if (result < 0)
        return result;
    if (!old.count)
        return version ? explain_absence(db, uri, version, err)
                       : error_set(err, ENOENT, "%s has no earlier version", uri);
    struct kb_document document = {uri, old.items[0], old.items[1], old.items[2],
                                   .source = *old.items[3] ? old.items[3] : NULL};
    return kb_write(db, &document, outcome, err);
}

int kb_delete(sqlite3 *db, const char *uri, int64_t *version, struct error *err)
{
    int result = find_current(db, uri, version, err);
    if (result < 0)
        return result;
    return *version ? unindex_others(db, uri, 0, err) : explain_absence(db, uri, 0, err);
}

int kb_purge(sqlite3 *db, const char *scope, int64_t *count, struct error *err)
{
    int result =
        database_run(db, NULL, "DELETE FROM versions AS v WHERE" KB_WITHIN "AND NOT" IS_CURRENT,
                     DB_VALUES(DB_TEXT(scope)), NULL, NULL, err);
    *count = sqlite3_changes(db);
    /* The index keeps deleted words until it is merged. */
    return result < 0 ? result
                      : database_exec(db,
                                      "INSERT INTO words (words) VALUES ('optimize');"
                                      "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)",
                                      err);
}

int kb_read(sqlite3 *db, const char *uri, int64_t version, char **json, struct error *err)
{
    static const char sql[] =
        "SELECT json_object('uri', uri, 'version', version, 'current', " AS_BOOL(
            IS_CURRENT) ","
                        "  'written_at', written_at, 'metadata', json(metadata), 'links', "
                        "json(links),"
                        "  'linked_from', (SELECT json_group_array(uri)"
                        "                    FROM (SELECT uri FROM links WHERE target = ?1 LIMIT "
                        "20)),"
                        "  'content', content) "
                        "FROM versions v "
                        "WHERE uri = ?1 AND version = ifnull(?2, (SELECT version FROM documents "
                        "WHERE uri = ?1))";
    int result = database_run(db, NULL, sql, DB_VALUES(DB_TEXT(uri), DB_ID(version)),
                              database_store_text, json, err);
    return result < 0 || *json ? result : explain_absence(db, uri, version, err);
}

#define FACTS "'uri', uri, 'version', version, 'bytes', bytes, 'written_at', written_at"
#define PAGE  KB_WITHIN "AND uri > ?2 "

static const char *const listings[] = {
    /* Past 100 documents, those with the same next URI part are grouped in one row. */
    [KB_LIST_BRIEF] =
        "SELECT iif(folder IS NULL, (SELECT json_object(" FACTS ") FROM versions v"
        "                              WHERE v.uri = d.uri AND v.version = d.version),"
        "           json_object('uri', folder, 'documents', count(*))) "
        "FROM (SELECT uri, version,"
        "        iif((SELECT count(*) FROM documents WHERE" KB_WITHIN ") > 100,"
        "            ?4 || substr(uri, length(?4) + 1, nullif(instr(substr(uri, length(?4) + 1),"
        "                                                           '/'), 0)), NULL) AS folder"
        "      FROM documents WHERE" PAGE ") d "
        "GROUP BY ifnull(folder, uri) ORDER BY ifnull(folder, uri) LIMIT ?3",
    [KB_LIST_ALL] =
        "SELECT json_object(" FACTS ") FROM documents JOIN versions USING (uri, version)"
        " WHERE" PAGE "ORDER BY uri LIMIT ?3",
    [KB_LIST_DELETED] = "SELECT json_object(" FACTS "), max(version) FROM versions WHERE" PAGE
                        "AND uri NOT IN (SELECT uri FROM documents) GROUP BY uri LIMIT ?3",
    [KB_LIST_VERSIONS] = "SELECT json_object(" FACTS ", 'current', " AS_BOOL(
        IS_CURRENT) ") "
                    "FROM versions v WHERE uri = ?1 ORDER BY version DESC LIMIT ?3",
};

static int add_item(void *array, sqlite3_stmt *row)
{
    buf_printf(array, "%s%s", ((struct buf *)array)->length ? "," : "", database_text(row, 0));
    return 0;
}

int kb_list(sqlite3 *db, enum kb_listing listing, const char *scope, const char *after,
            int64_t most, char **json, struct error *err)
{
    autofree char *folder = kb_uri_folder(scope);
    autobuf struct buf items = {0};
    int result = database_run(
        db, NULL, listings[listing],
        DB_VALUES(DB_TEXT(scope), DB_TEXT(after ? after : ""), DB_INT(most), DB_TEXT(folder)),
        add_item, &items, err);
    *json = mem_printf("[%s]", buf_text(&items));
    return result;
}

int kb_count(sqlite3 *db, char **json, struct error *err)
{
    return database_run(
        db, NULL,
        "SELECT json_object('documents', (SELECT count(*) FROM documents),"
        "  'versions', (SELECT count(*) FROM versions),"
        "  'passages', (SELECT count(*) FROM passages), 'bytes', " DATABASE_BYTES_USED ")",
        NULL, 0, database_store_text, json, err);
}
