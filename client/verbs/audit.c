#include <errno.h>
#include <unistd.h>

#include "base/paths.h"
#include "client/table.h"
#include "client/verb.h"
#include "db/audit_format.h"
#include "db/audit_query.h"

static char *to_the_second(const struct json *time)
{
    return mem_printf("%.19s", json_string(time));
}

static char *milliseconds(const struct json *value)
{
    return mem_printf("%.1f", json_double(value, 0));
}

static const struct column columns[] = {
    {"RUN", "id"},
    {"STARTED (UTC)", "started_at", to_the_second},
    {"SESSION", "session_id"},
    {"TOOL", "tool"},
    {"STATUS", "status"},
    {"MS", "duration_ms", milliseconds},
    {"BREACHES", "breaches"},
    {"INPUT", "input"},
    {0},
};

static int add_row(void *rows, const char *json, size_t length)
{
    struct json *row = NULL;
    json_parse(json, length, &row, NULL);
    json_append(rows, row);
    return 0;
}

static int read_file(const char *path, int64_t limit, struct json **rows, struct error *err)
{
    sqlite3 *db = NULL;
    *rows = json_new_array();
    int result = database_open(path, &audit_format, DATABASE_READ, &db, err);
    if (result == 0)
        result = audit_list_runs(db, &(struct audit_filter){-1, limit}, add_row, *rows, err);
    sqlite3_close(db);
    return result == -ENOENT ? 0 : result;
}

/* The owner reads the file, which works with the daemon stopped. Anyone else asks the daemon. */
static int fetch(int64_t limit, struct json **rows, struct error *err)
{
    autojson struct json *hello = connection_control_hello();
    autojson struct json *status = NULL;
    autoconnection struct connection connection = {.fd = -1};
    int result = connection_open(&connection, hello, false, NULL, err);
    if (result == -ECONNREFUSED) {
        autofree char *path = paths_in_state(AUDIT_FILE);
        return read_file(path, limit, rows, err);
    }
    if (result < 0 || (result = connection_ask(&connection, "status", NULL, &status, err)) < 0)
        return result;
    if (json_get_int(status, "uid", -1) == geteuid())
        return read_file(json_get_string(status, "database"), limit, rows, err);
    struct json *params = json_new_object();
    json_set_int(params, "limit", limit);
    return connection_ask(&connection, "audit", params, rows, err);
}

static int run(const struct options *options)
{
    int64_t limit = 20;
    const char *asked = options_get(options, "--limit");
    if (asked && verb_parse_count(asked, "--limit", &limit))
        return EXIT_USAGE;
    autojson struct json *rows = NULL;
    struct error err;
    int result = fetch(limit, &rows, &err);
    if (result < 0)
        return verb_fail(result, &err);
    if (options_get(options, "--json"))
        return verb_print_json(rows);
    table_print(columns, rows);
    return 0;
}

const struct verb audit_verb = {
    .name = "audit",
    .summary = "List recorded runs, newest first",
    .options =
        (const struct option_row[]){{"--limit", "N", "how many (20)", "-n"}, OPTION_JSON, {0}},
    .examples = "  sandboxctl audit -n 100\n",
    .run = run,
};
