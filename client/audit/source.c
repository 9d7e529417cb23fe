#include "client/audit/source.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/paths.h"
#include "client/diff/query.h"
#include "client/verb.h"
#include "db/audit_format.h"

int source_open(struct source *source, const char *path, struct error *err)
{
    if (path) {
        source->path = mem_strdup(path);
        return access(path, R_OK) < 0 ? error_errno(err, "cannot read %s", path) : 0;
    }
    autojson struct json *status = NULL;
    int result = verb_request("status", NULL, false, &status, err);
    if (result == -ECONNREFUSED) {
        source->path = paths_in_state(AUDIT_FILE);
        return 0;
    }
    if (json_get_int(status, "uid", -1) == geteuid())
        source->path = mem_strdup(json_get_string(status, "database"));
    return result;
}

void source_close(struct source *source)
{
    sqlite3_close(TAKE(source->db));
    free(TAKE(source->path));
}

struct visit {
    source_visitor *visit;
    void *context;
    struct error *err;
};

static int visit_text(void *context, const char *json, size_t length)
{
    const struct visit *visit = context;
    autojson struct json *row = NULL;
    int result = json_parse(json, length, &row, visit->err);
    return result < 0 ? result : visit->visit(visit->context, row);
}

static int query_file(struct source *source, const struct json *query, struct visit *visit)
{
    int result = source->db ? 0
                            : database_open(source->path, &audit_format, DATABASE_READ, &source->db,
                                            visit->err);
    if (result < 0)
        return result == -ENOENT ? 0 : result; /* nothing has run yet */
    int64_t uid = json_get_int(query, "uid", -1);
    struct audit_filter filter = {
        .uid = json_get(query, "uid") ? &uid : NULL,
        .run = json_get_int(query, "run", 0),
        .after = json_get_int(query, "after", 0),
        .parent = json_get_int(query, "parent", 0),
        .session = json_get_int(query, "session", 0),
        .since = json_get_string(query, "since"),
        .until = json_get_string(query, "until"),
        .client = json_get_string(query, "client"),
        .tool = json_get_string(query, "tool"),
        .status = json_get_string(query, "status"),
        .breach = json_get_string(query, "breach"),
        .text = json_get_string(query, "text"),
        .path = json_get_string(query, "path"),
        .limit = json_get_int(query, "limit", 0),
    };
    if (json_get(query, "diff"))
        return diff_query(source->db, &filter, json_get(query, "diff"), visit->visit,
                          visit->context, visit->err);
    if (json_true(json_get(query, "summary")))
        return audit_summarise(source->db, &filter, visit_text, visit, visit->err);
    int64_t detail = json_get_int(query, "detail", AUDIT_BRIEF);
    return audit_list_runs(
        source->db, &filter, detail == AUDIT_WHOLE || detail == AUDIT_SAMPLE ? detail : AUDIT_BRIEF,
        json_true(json_get(query, "oldest_first")), visit_text, visit, visit->err);
}

/* The rows come as bare lines, and a JSON-RPC response ends them. */
static int query_daemon(const struct json *query, const struct visit *visit)
{
    autojson struct json *hello = connection_control_hello();
    autojson struct json *id = json_new_int(1);
    autoconnection struct connection connection = {.fd = -1};
    int result = connection_open(&connection, hello, false, NULL, visit->err);
    if (result == 0)
        result = connection_send(&connection, jsonrpc_request(id, "audit", json_copy(query)),
                                 visit->err);
    while (result >= 0) {
        autojson struct json *row = NULL;
        if ((result = connection_receive(&connection, &row, visit->err)) < 0)
            break;
        if (!json_get(row, "jsonrpc"))
            result = visit->visit(visit->context, row);
        else if (jsonrpc_error_message(row))
            result = error_set(visit->err, EREMOTEIO, "%s", jsonrpc_error_message(row));
        else
            return 0;
    }
    return result;
}

int source_query(struct source *source, const struct json *query, source_visitor *visit,
                 void *context, struct error *err)
{
    struct visit visitor = {visit, context, err};
    return source->path ? query_file(source, query, &visitor) : query_daemon(query, &visitor);
}

static int collect(void *rows, const struct json *row)
{
    json_append(rows, json_copy(row));
    return 0;
}

int source_collect(struct source *source, const struct json *query, struct json **rows,
                   struct error *err)
{
    *rows = json_new_array();
    return source_query(source, query, collect, *rows, err);
}

int source_find_run(struct source *source, int64_t id, struct json **run, struct error *err)
{
    autojson struct json *query = json_new_object();
    autojson struct json *rows = NULL;
    json_set_int(query, "run", id);
    json_set_int(query, "detail", AUDIT_WHOLE);
    int result = source_collect(source, query, &rows, err);
    if (result == 0 && !(*run = json_copy(json_first(rows))))
        return error_set(err, ENOENT, "there is no run %" PRId64 "; `sandboxctl audit` lists them",
                         id);
    return result;
}
