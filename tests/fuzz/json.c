/* The JSON tree, strict and relaxed, and the skim that must agree with it. */
#include <errno.h>
#include <sqlite3.h>

#include "proto/skim.h"
#include "tests/fuzz/fuzz.h"

/* A second opinion on the grammar, from SQLite's parser. */
static bool is_json(const char *data, size_t size)
{
    static sqlite3 *db;
    static sqlite3_stmt *ask;
    if (!db) {
        HOLDS(sqlite3_open(":memory:", &db) == SQLITE_OK);
        HOLDS(sqlite3_prepare_v2(db, "SELECT json_valid(?1)", -1, &ask, NULL) == SQLITE_OK);
    }
    sqlite3_reset(ask);
    sqlite3_bind_text(ask, 1, data, (int)size, SQLITE_TRANSIENT);
    HOLDS(sqlite3_step(ask) == SQLITE_ROW);
    return sqlite3_column_int(ask, 0) && strlen(data) == size;
}

static void note_message(void *transcript, const struct skim *skim)
{
    autojson struct json *id = skim_id(skim);
    json_write(transcript, id);
    buf_printf(transcript, " %d %d\n", skim->is_response, skim_method_is(skim, "ping"));
}

static void read_skim(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    struct skim skim = {.found = note_message, .context = transcript};
    for (size_t at = 0; at < size; at += piece)
        skim_feed(&skim, data + at, fuzz_piece(size, at, piece));
}

static void check_skim(const char *data, size_t size, const struct json *message)
{
    struct skim skim = {0};
    skim_feed(&skim, data, size);
    autojson struct json *id = skim_id(&skim);
    HOLDS(skim.complete && json_equal(id, jsonrpc_id(message)));

    struct error err = {""};
    enum jsonrpc_kind kind = jsonrpc_classify(message, &err);
    const struct json *method = json_get(message, "method");
    HOLDS(kind == JSONRPC_INVALID ? *err.text : skim.is_response == (kind == JSONRPC_RESPONSE));
    if (json_is_text(method) && json_length(method) < JSONRPC_ID_MAX)
        HOLDS(skim_method_is(&skim, json_string(method)));
}

static struct json *parse_strictly(const char *data, size_t size)
{
    struct json *value = NULL;
    struct error err = {""};
    int result = json_parse(data, size, &value, &err);
    HOLDS(result == 0 ? value != NULL : !value && *err.text);
    if (result == 0) /* yajl takes these two for white space */
        HOLDS(is_json(data, size) || strpbrk(data, "\f\v"));
    else if (result == -EBADMSG && fuzz_is_utf8(data, size) && is_json(data, size))
        HOLDS(strstr(err.text, "surrogate") || strstr(err.text, "NUL"));
    return value;
}

void fuzz_json(const char *data, size_t size)
{
    autojson struct json *strict = parse_strictly(data, size);
    autojson struct json *relaxed = NULL;
    struct error err = {""};
    if (json_parse_relaxed(data, size, &relaxed, &err) < 0) {
        HOLDS(!relaxed && strstr(err.text, "line "));
    } else {
        autojson struct json *copy = json_copy(relaxed);
        HOLDS(json_equal(copy, relaxed));
        fuzz_check_round_trip(relaxed);
    }
    HOLDS(!strict || json_equal(strict, relaxed));

    fuzz_check_pieces(read_skim, data, size);
    if (json_type(strict) == JSON_OBJECT)
        check_skim(data, size, strict);
}
