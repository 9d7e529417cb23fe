/* The small parsers. The input's first byte says which one the rest is for. */
#include <math.h>

#include "base/base64.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "db/kb_uri.h"
#include "db/ranking.h"
#include "tests/fuzz/fuzz.h"

static void check_utf8(const char *data, size_t size)
{
    autobuf struct buf repaired = {0};
    utf8_add_repaired(&repaired, data, size);
    const char *text = buf_text(&repaired);
    HOLDS(fuzz_same(&repaired, data, size) == fuzz_is_utf8(data, size));

    autobuf struct buf encoded = {0};
    for (size_t at = 0, length; at < repaired.length; at += length) {
        uint32_t c;
        HOLDS((length = utf8_decode(text + at, repaired.length - at, &c)) > 0);
        HOLDS(utf8_floor(text, repaired.length, at + length - 1) == at);
        HOLDS(utf8_ceiling(text, repaired.length, at + 1) == at + length);
        utf8_encode(&encoded, c);
    }
    HOLDS(fuzz_same(&encoded, text, repaired.length));

    autofree char *trimmed = utf8_trim(mem_strdup(text));
    HOLDS(strstr(text, trimmed) && fuzz_is_utf8(trimmed, strlen(trimmed)));
    HOLDS(!utf8_blank_length(trimmed));

    autobuf struct buf inert = {0};
    text_add_inert(&inert, data, size, false);
    HOLDS(fuzz_is_utf8(buf_text(&inert), inert.length));
    for (size_t at = 0; at < inert.length; at++)
        HOLDS((unsigned char)buf_text(&inert)[at] >= ' ');
}

static void check_base64(const char *data, size_t size)
{
    autobuf struct buf encoded = {0};
    autobuf struct buf decoded = {0};
    base64_encode(&encoded, data, size);
    HOLDS(base64_decode(&decoded, buf_text(&encoded), encoded.length) == 0);
    HOLDS(fuzz_same(&decoded, data, size));
    if (base64_decode(&decoded, data, size) < 0)
        HOLDS(fuzz_same(&decoded, data, size));
    else
        HOLDS((decoded.length - size + 2) / 3 * 4 == size);
}

/* What is printed reads back, as nearly as its digits allow. */
static void check_units(const char *data, size_t size)
{
    struct error err = {""};
    uint64_t bytes;
    uint64_t bytes_back;
    if (units_parse_size(data, &bytes, &err) < 0) {
        HOLDS(*err.text);
    } else if (bytes < (uint64_t)1 << 49) {
        HOLDS(units_parse_size(units_size(bytes).text, &bytes_back, NULL) == 0);
        HOLDS(fabs((double)bytes_back - (double)bytes) <= 0.05 * (double)bytes);
    }
    double seconds;
    double back;
    if (units_parse_duration(data, &seconds, NULL) == 0) {
        HOLDS(seconds >= 0 && units_parse_duration(units_duration(seconds).text, &back, NULL) == 0);
        HOLDS(fabs(back - seconds) <= 1e-3 + 1e-5 * seconds);
    }
    if (units_parse_number(data, &back, NULL) == 0)
        HOLDS(units_parse_duration(data, &seconds, NULL) == 0 && seconds == back);
}

/* The first line is the pattern, and the rest is the text. */
static void check_pattern(const char *data, size_t size)
{
    size_t skip = strcspn(data, "\n");
    autofree char *source = mem_copy(data, skip);
    struct error err = {""};
    struct pattern *pattern = pattern_new(source, &err);
    if (!pattern) {
        HOLDS(*err.text);
        return;
    }
    skip += skip < size;
    autobuf struct buf text = {0};
    buf_add(&text, data + skip, size - skip);
    struct pattern_budget budget = {.seconds = 0.01};
    if (pattern_replace(pattern, &text, "", &budget) == 0)
        HOLDS(fuzz_same(&text, data + skip, size - skip));
    else
        HOLDS(text.length < size - skip);
    pattern_free(pattern);
}

/* With its punctuation escaped, any text is a pattern that finds itself. */
static void check_literal(const char *data, size_t size)
{
    autobuf struct buf source = {0};
    size_t length = strnlen(data, 64);
    for (size_t at = 0; at < length; at++)
        buf_printf(&source, "%s%c",
                   strchr("!\"#$%&'()*+,-./:;<=>?@[\\]^`{|}~", data[at]) ? "\\" : "", data[at]);
    struct pattern *pattern = pattern_new(buf_text(&source), NULL);
    struct pattern_budget budget = pattern_budget_for(size);
    HOLDS(pattern && pattern_found(pattern, data, size, &budget));
    HOLDS(length == 0 || !pattern_found(pattern, data, length - 1, &budget));
    pattern_free(pattern);
}

/* One that is accepted is a relative path that stays beneath its folder. */
static void check_uri(const char *data, size_t size)
{
    struct error err = {""};
    if (kb_uri_check_scope(data, &err) < 0) {
        HOLDS(*err.text && kb_uri_check_document(data, NULL) < 0);
        return;
    }
    autofree char *folder = kb_uri_folder(data);
    const char *path = folder + strlen(KB_URI_ROOT) - 1;
    HOLDS(!strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../"));
    HOLDS(!strpbrk(path, "\r\n\x1B"));
    HOLDS((kb_uri_check_document(data, NULL) == 0) == kb_uri_is_whole(data));
    HOLDS(kb_uri_check_portable(data, NULL) < 0 || !strstr(path, "/" KB_URI_RESERVED "/"));
}

/* No query is a syntax error to FTS5. */
static void check_query(const char *data, size_t size)
{
    static sqlite3 *db;
    if (!db) {
        HOLDS(sqlite3_open(":memory:", &db) == SQLITE_OK && ranking_install(db, NULL) == 0);
        HOLDS(database_exec(db,
                            "CREATE VIRTUAL TABLE notes USING fts5(body, " RANKING_TOKENIZER ");"
                            "INSERT INTO notes VALUES ('red fox'), ('the café is near or not')",
                            NULL) == 0);
    }
    struct ranking best = {0};
    HOLDS(ranking_by_words(db, &(struct ranking_query){"notes", {1}, data}, &best, NULL) == 0);
    for (size_t i = 0; i < best.count; i++)
        HOLDS(isfinite(best.hits[i].score) && best.hits[i].score > 0);
}

void fuzz_text(const char *data, size_t size)
{
    static const struct fuzz_choice checks[] = {
        {'8', check_utf8},    {'b', check_base64}, {'u', check_units}, {'p', check_pattern},
        {'l', check_literal}, {'k', check_uri},    {'q', check_query}, {0},
    };
    fuzz_choose(checks, data, size);
}
