#include "db/kb_format.h"

#include "db/ngrams.h"
#include "db/ranking.h"

static const char *const migrations[] = {
    /* Every text that was written. All the other tables could be made again from these two. */
    "CREATE TABLE versions ("
    "  uri TEXT NOT NULL, version INTEGER NOT NULL, written_at TEXT NOT NULL,"
    "  bytes INTEGER NOT NULL, metadata TEXT NOT NULL, links TEXT NOT NULL, content TEXT NOT NULL,"
    "  UNIQUE (uri, version));"
    /* Those that are not deleted, each with its last version. */
    "CREATE TABLE documents (uri TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE links (uri TEXT, target TEXT, PRIMARY KEY (uri, target)) WITHOUT ROWID;"
    "CREATE INDEX links_by_target ON links (target);"
    /* Ids are never reused, since an embedding request for the old passage may be in flight. */
    "CREATE TABLE passages ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, uri TEXT NOT NULL, version INTEGER NOT NULL,"
    "  line INTEGER NOT NULL, digest TEXT NOT NULL,"
    "  title TEXT NOT NULL, text TEXT NOT NULL, about TEXT NOT NULL);"
    "CREATE INDEX passages_by_uri ON passages (uri, digest, version);"
    "CREATE VIRTUAL TABLE words USING fts5("
    "  title, text, about, content = passages, content_rowid = id, " RANKING_TOKENIZER ");"

    /* Each passage is in one of these two tables. A vector is a signed byte for each dimension,
     * `scale` brings it to length 1, and `signs` has a bit for each dimension that is positive. */
    "CREATE TABLE vectors ("
    "  passage INTEGER PRIMARY KEY, scale REAL NOT NULL, signs BLOB NOT NULL, vector BLOB NOT "
    "NULL);"
    "CREATE INDEX vector_signs ON vectors (passage, signs);"
    "CREATE TABLE unembedded (passage INTEGER PRIMARY KEY, refusals INTEGER NOT NULL DEFAULT 0);"
    "CREATE TABLE model (name TEXT NOT NULL, dimensions INTEGER NOT NULL);"
    "INSERT INTO model VALUES ('', 0)",

    /* The file that a version's text was imported from; NULL if none is known. */
    "ALTER TABLE versions ADD COLUMN source TEXT;"
    "DROP TABLE words;"
    "CREATE VIRTUAL TABLE words USING fts5("
    "  title, text, about, content = passages, content_rowid = id, " NGRAMS_TOKENIZER ");"
    "INSERT INTO words (words) VALUES ('rebuild')",
};

/* A search reads much, and larger pages take fewer reads. */
static const struct database_format format = {"knowledge base", 0x5342444B, migrations,
                                              COUNT_OF(migrations), .page_size = 8192};

int kb_format_open(const char *path, sqlite3 **db, struct error *err)
{
    if (*db)
        return 0;
    ranking_register_ngrams();
    int result = database_open(path, &format, DATABASE_WRITE, db, err);
    if (result == 0)
        result = database_exec(*db, "PRAGMA journal_size_limit = 4194304", err);
    if (result == 0)
        result = ranking_install(*db, err);
    if (result < 0)
        sqlite3_close(TAKE(*db));
    return result;
}
