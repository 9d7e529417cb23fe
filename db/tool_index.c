#include "db/tool_index.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "db/ranking.h"

#define TOOL_INDEX_FILE "catalogue.db"
#define IS_FRESH        "listed_at > datetime('now', '-1 day')"

static const char *const migrations[] = {
    "CREATE TABLE listings (key TEXT PRIMARY KEY, digest TEXT NOT NULL, listed_at TEXT NOT NULL);"
    "CREATE VIRTUAL TABLE tools USING fts5("
    "  name, description, arguments, server, key UNINDEXED, tool UNINDEXED, " RANKING_TOKENIZER ");"
    "CREATE TRIGGER forget AFTER DELETE ON listings BEGIN"
    "  DELETE FROM tools WHERE key = old.key; "
    "END",
};

static const struct database_format format = {"tool catalogue", 0x53424443, migrations,
                                              COUNT_OF(migrations)};

static void spell_out(sqlite3_context *context, int count, sqlite3_value **values)
{
    const char *name = (const char *)sqlite3_value_text(values[0]);
    sqlite3_result_text(context, ranking_spell_out(name ? name : ""), -1, free);
}

int tool_index_open(const char *folder, sqlite3 **db, struct error *err)
{
    if (*db)
        return 0;
    autofree char *path = mem_printf("%s/" TOOL_INDEX_FILE, folder);
    autofree char *log = mem_printf("%s-wal", path);
    int result = database_open(path, &format, DATABASE_WRITE, db, err);
    if (result == -EUCLEAN) {
        unlink(log);
        unlink(path);
        result = database_open(path, &format, DATABASE_WRITE, db, err);
    }
    if (result < 0)
        return result;
    sqlite3_create_function(*db, "spell_out", 1, SQLITE_UTF8, NULL, spell_out, NULL, NULL);
    if ((result = ranking_install(*db, err)) < 0)
        sqlite3_close(TAKE(*db));
    return result;
}

/* A NULL `digest` matches any. */
static int has(sqlite3 *db, const char *key, const char *digest, struct error *err)
{
    int64_t count = 0;
    int result =
        database_run(db, NULL,
                     "SELECT count(*) FROM listings WHERE key = ?1 AND digest = ifnull(?2, digest) "
                     "AND " IS_FRESH,
                     DB_VALUES(DB_TEXT(key), DB_TEXT(digest)), database_store_int, &count, err);
    return result < 0 ? result : count > 0;
}

int tool_index_has(sqlite3 *db, const char *key, struct error *err)
{
    return has(db, key, NULL, err);
}

static int replace(sqlite3 *db, const struct tool_index_listing *listing, const char *digest,
                   struct error *err)
{
    static const char add_tools[] = "INSERT INTO tools SELECT"
                                    "  spell_out(json_extract(t.value, '$.name')) || ' ' ||"
                                    "    ifnull(json_extract(t.value, '$.title'), ''),"
                                    "  json_extract(t.value, '$.description'),"
                                    "  (SELECT group_concat(spell_out(p.key), ' ')"
                                    "     FROM json_each(t.value, '$.inputSchema.properties') p),"
                                    "  ?2, ?1, t.value "
                                    "FROM json_each(?3) t";
    struct database_value key = DB_TEXT(listing->key);
    int result = database_run(db, NULL, "DELETE FROM listings WHERE key = ?1 OR NOT " IS_FRESH,
                              DB_VALUES(key), NULL, NULL, err);
    if (result == 0)
        result = database_run(db, NULL, "INSERT INTO listings VALUES (?1, ?2, datetime('now'))",
                              DB_VALUES(key, DB_TEXT(digest)), NULL, NULL, err);
    if (result == 0)
        result = database_run(db, NULL, add_tools,
                              DB_VALUES(key, DB_TEXT(listing->about), DB_TEXT(listing->tools)),
                              NULL, NULL, err);
    return result;
}

int tool_index_store(sqlite3 *db, const struct tool_index_listing *listing, struct error *err)
{
    autofree char *digest = text_digest(listing->tools);
    int result = has(db, listing->key, digest, err);
    if (result != 0)
        return result < 0 ? result : 0;
    if ((result = database_begin(db, err)) < 0)
        return result;
    return database_conclude(db, replace(db, listing, digest, err), err);
}

struct visitor {
    tool_index_hit *hit;
    void *context;
};

static int visit(void *context, sqlite3_stmt *row)
{
    const struct visitor *visitor = context;
    visitor->hit(visitor->context, database_text(row, 0), database_text(row, 1));
    return 0;
}

int tool_index_search(sqlite3 *db, const char *keys, const char *query, int limit,
                      tool_index_hit *hit, void *context, struct error *err)
{
    autorows struct ranking_rows listed = {0};
    struct ranking_query ask = {"tools", {3, 1, 0.5F, 0.5F}, query, &listed};
    struct ranking best = {0};
    int result = database_run(
        db, NULL, "SELECT rowid FROM tools WHERE key IN (SELECT value FROM json_each(?1))",
        DB_VALUES(DB_TEXT(keys)), ranking_add_row, &listed, err);
    if (result == 0)
        result = ranking_by_words(db, &ask, &best, err);
    for (size_t i = 0; result == 0 && i < best.count && i < (size_t)limit; i++)
        result = database_run(db, NULL, "SELECT key, tool FROM tools WHERE rowid = ?1",
                              DB_VALUES(DB_INT(best.hits[i].row)), visit,
                              &(struct visitor){hit, context}, err);
    return result;
}
