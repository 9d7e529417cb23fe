#include "daemon/kb/operations.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "db/kb.h"
#include "db/kb_search.h"
#include "db/kb_uri.h"

#define METADATA_MAX   (16 * KIB)
#define METADATA_DEPTH 16
#define LINKS_MAX      1000
#define QUERY_MAX      (4 * KIB)
#define HITS_USUAL     5
#define HITS_MAX       50
#define ROWS_MAX       100000
#define PAGE_DOCUMENTS 200 /* of an export, unless they come to PAGE_BYTES first */
#define PAGE_BYTES     MIB

static const char *uri_of(const struct json *arguments, const char *key)
{
    const char *uri = json_get_string(arguments, key);
    return uri ? uri : KB_URI_ROOT;
}

static int check_scope(const struct json *arguments, struct error *err)
{
    return kb_uri_check_scope(uri_of(arguments, "uri"), err);
}

static int check_document(const struct json *arguments, struct error *err)
{
    return kb_uri_check_document(uri_of(arguments, "uri"), err);
}

static int check_read(const struct json *arguments, struct error *err)
{
    return (json_get(arguments, "version") ? check_document : check_scope)(arguments, err);
}

static bool is_deeper(const struct json *value, int levels)
{
    JSON_FOREACH (item, value)
        if (levels == 0 || is_deeper(item, levels - 1))
            return true;
    return false;
}

static int check_metadata(const struct json *metadata, struct error *err)
{
    autofree char *text = json_text(metadata);
    if (json_type(metadata) == JSON_OBJECT && strlen(text) <= METADATA_MAX &&
        !is_deeper(metadata, METADATA_DEPTH))
        return 0;
    return error_set(err, EINVAL, "'metadata' must be an object of at most 16 KiB and 16 levels");
}

static int check_links(const struct json *links, struct error *err)
{
    if (json_type(links) != JSON_ARRAY || json_length(links) > LINKS_MAX)
        return error_set(err, EINVAL, "'links' must be an array of at most %d URIs", LINKS_MAX);
    JSON_FOREACH (link, links)
        if (kb_uri_check_document(json_is_text(link) ? json_string(link) : "", err) < 0)
            return error_wrap(err, -EINVAL, "'links'");
    return 0;
}

static int check_write(const struct json *arguments, struct error *err)
{
    const struct json *content = json_get(arguments, "content");
    const struct json *metadata = json_get(arguments, "metadata");
    const struct json *links = json_get(arguments, "links");
    if (check_document(arguments, err) < 0)
        return -EINVAL;
    if (json_get(arguments, "restore") ? content || metadata || links : !json_is_text(content))
        return error_set(err, EINVAL, "give either 'content', or 'restore' and nothing more");
    if (content && kb_uri_check_portable(uri_of(arguments, "uri"), err) < 0)
        return -EINVAL;
    if (json_length(content) > KB_CONTENT_MAX)
        return error_set(err, EINVAL, "'content' is over 8 MiB; split it into several documents");
    int result = metadata ? check_metadata(metadata, err) : 0;
    return result == 0 && links ? check_links(links, err) : result;
}

static int check_search(const struct json *arguments, struct error *err)
{
    if (!json_get_string(arguments, "query"))
        return error_set(err, EINVAL, "'query' must be a string");
    return kb_uri_check_scope(uri_of(arguments, "scope"), err) < 0
               ? error_wrap(err, -EINVAL, "'scope'")
               : 0;
}

/* Takes over the JSON text that a query gave, and adds it to the container if `result` is 0. */
static int adopt(int result, char **text, struct json *container, const char *key,
                 struct error *err)
{
    autofree char *owned = TAKE(*text);
    struct json *value = NULL;
    if (result == 0 && (result = json_parse(owned, strlen(owned), &value, err)) == 0)
        json_add(container, key, value);
    return result;
}

static int list(struct operation_context *context, enum kb_listing listing, int64_t most,
                struct json *into, const char *key, struct error *err)
{
    char *text = NULL;
    int result = kb_list(context->db, listing, context->scope,
                         json_get_string(context->arguments, "after"), most, &text, err);
    result = adopt(result, &text, into, key, err);
    if (json_length(json_get(into, key)) == ROWS_MAX)
        json_set_int(context->reply, "stopped_at", ROWS_MAX);
    return result;
}

/* Does one document's share of an operation, and describes the outcome in `row`. */
typedef int step(sqlite3 *db, const struct json *document, struct json *row, struct error *err);

static void describe(struct json *row, const struct kb_outcome *outcome)
{
    json_set_int(row, "version", outcome->version);
    json_set_bool(row, "changed", outcome->changed);
    if (outcome->replaced)
        json_set_bool(row, "replaced", true);
}

static int restore_one(sqlite3 *db, const struct json *document, struct json *row,
                       struct error *err)
{
    struct kb_outcome outcome = {0};
    int result = kb_restore(db, uri_of(document, "uri"), json_get_int(document, "restore", 0),
                            &outcome, err);
    describe(row, &outcome);
    return result;
}

static int store(sqlite3 *db, const struct json *document, bool imported, struct json *row,
                 struct error *err)
{
    const struct json *given_metadata = json_get(document, "metadata");
    const struct json *given_links = json_get(document, "links");
    autofree char *metadata = given_metadata ? json_text(given_metadata) : NULL;
    autofree char *links = given_links ? json_text(given_links) : NULL;
    struct kb_document written = {uri_of(document, "uri"),
                                  json_get_string(document, "content"),
                                  metadata,
                                  links,
                                  json_true(json_get(document, "links_from_content")),
                                  imported ? json_get_string(document, "source") : NULL};
    bool replace = json_true(json_get(document, "replace"));
    struct kb_outcome outcome = {0};
    int result = imported ? kb_import(db, &written, replace, &outcome, err)
                          : kb_write(db, &written, &outcome, err);
    describe(row, &outcome);
    return result;
}

static int write_one(sqlite3 *db, const struct json *document, struct json *row, struct error *err)
{
    return json_get(document, "restore") ? restore_one(db, document, row, err)
                                         : store(db, document, false, row, err);
}

/* One that is wrong, or would replace another source's, does not keep the others out. */
static int import_one(sqlite3 *db, const struct json *document, struct json *row, struct error *err)
{
    if (json_get(document, "restore")) {
        error_set(err, EINVAL, "an import takes 'content', not 'restore'");
    } else if (check_write(document, err) == 0) {
        int result = store(db, document, true, row, err);
        if (result != -EEXIST)
            return result;
    }
    json_set_string(row, "error", err->text);
    return 0;
}

static int delete_one(sqlite3 *db, const struct json *document, struct json *row, struct error *err)
{
    struct kb_outcome outcome = {.changed = true};
    int result = kb_delete(db, uri_of(document, "uri"), &outcome.version, err);
    describe(row, &outcome);
    return result;
}

/* All or nothing. The reply's "documents" has a row for each; with NULL, for the arguments. */
static int change(struct operation_context *context, const struct json *documents, step *apply,
                  struct error *err)
{
    struct json *rows = json_set(context->reply, "documents", json_new_array());
    bool grown = false;
    int result = database_begin(context->db, err);
    for (const struct json *document = documents ? json_first(documents) : context->arguments;
         document && result == 0; document = documents ? json_next(document) : NULL) {
        struct json *row = json_append(rows, json_new_object());
        json_set_string(row, "uri", uri_of(document, "uri"));
        result = apply(context->db, document, row, err);
        grown |= apply != delete_one && json_true(json_get(row, "changed"));
    }
    return kb_conclude(context->db, result, grown ? context->max_size : 0, err);
}

/* To the one document, or to each that the listing has in the scope. */
static int change_scope(struct operation_context *context, enum kb_listing listing, step *apply,
                        struct error *err)
{
    if (kb_uri_is_whole(context->scope) || json_get(context->arguments, "restore"))
        return change(context, NULL, apply, err);
    autojson struct json *found = json_new_object();
    int result = list(context, listing, ROWS_MAX, found, "rows", err);
    return result < 0 ? result : change(context, json_get(found, "rows"), apply, err);
}

static int run_resolve(struct operation_context *context, struct error *err)
{
    json_set_string(context->reply, "scope", context->scope);
    json_set_bool(context->reply, "checks_sources", true);
    return 0;
}

static int run_delete_document(struct operation_context *context, struct error *err)
{
    return change(context, NULL, delete_one, err);
}

static int run_write(struct operation_context *context, struct error *err)
{
    return change(context, NULL, write_one, err);
}

static int run_import(struct operation_context *context, struct error *err)
{
    const struct json *documents = json_get(context->arguments, "documents");
    return documents ? change(context, documents, import_one, err) : 0;
}

static int run_delete(struct operation_context *context, struct error *err)
{
    return change_scope(context, KB_LIST_ALL, delete_one, err);
}

static int run_restore(struct operation_context *context, struct error *err)
{
    return change_scope(context, KB_LIST_DELETED, restore_one, err);
}

static int run_purge(struct operation_context *context, struct error *err)
{
    int64_t count = 0;
    int result = kb_purge(context->db, context->scope, &count, err);
    json_set_int(context->reply, "purged", count);
    return result;
}

/* The reply has "document", "entries", "versions" or "deleted". With "list", a document is an
 * entry. */
static int run_read(struct operation_context *context, struct error *err)
{
    int64_t version = json_get_int(context->arguments, "version", 0);
    bool is_document = version || kb_uri_is_whole(context->scope);
    struct json *reply = context->reply;
    if (!version && json_true(json_get(context->arguments, "history")))
        return is_document ? list(context, KB_LIST_VERSIONS, ROWS_MAX, reply, "versions", err)
                           : list(context, KB_LIST_DELETED, ROWS_MAX, reply, "deleted", err);

    autofree char *text = NULL;
    int result = is_document
                     ? kb_read(context->db, uri_of(context->arguments, "uri"), version, &text, err)
                     : 0;
    if (result == 0 && (!is_document || json_true(json_get(context->arguments, "list"))))
        return list(context, KB_LIST_BRIEF, ROWS_MAX, reply, "entries", err);
    return adopt(result, &text, reply, "document", err);
}

/* The resolved "scope", and the next page of its "documents", from "after" on. */
static int run_export(struct operation_context *context, struct error *err)
{
    autojson struct json *found = json_new_object();
    struct json *documents = json_set(context->reply, "documents", json_new_array());
    size_t bytes = 0;
    json_set_string(context->reply, "scope", context->scope);
    int result = list(context, KB_LIST_ALL, PAGE_DOCUMENTS, found, "rows", err);
    JSON_FOREACH (row, json_get(found, "rows")) {
        char *text = NULL;
        if (result < 0 || bytes > PAGE_BYTES)
            break;
        result = kb_read(context->db, uri_of(row, "uri"), 0, &text, err);
        bytes += text ? strlen(text) : 0;
        result = adopt(result, &text, documents, NULL, err);
    }
    return result;
}

/* Adds "embedded", "waiting" and "refused" to the reply, if there is an endpoint. */
static int count_vectors(struct operation_context *context, struct error *err)
{
    struct kb_vectors_census census = {0};
    if (!context->model)
        return 0;
    int result = kb_vectors_count(context->db, context->model, &census, err);
    json_set_int(context->reply, "embedded", census.embedded);
    json_set_int(context->reply, "waiting", census.waiting);
    json_set_int(context->reply, "refused", census.refused);
    json_set_string(context->reply, "fault", census.waiting ? context->embedder_fault : NULL);
    return result;
}

static int run_status(struct operation_context *context, struct error *err)
{
    char *text = NULL;
    json_set_string(context->reply, "file", sqlite3_db_filename(context->db, "main"));
    json_set_string(context->reply, "model", context->model);
    int result = adopt(kb_count(context->db, &text, err), &text, context->reply, "holds", err);
    return result < 0 ? result : count_vectors(context, err);
}

char *operations_query(const struct json *arguments)
{
    const struct json *query = json_get(arguments, "query");
    size_t length = utf8_floor(json_string(query), json_length(query), QUERY_MAX);
    return text_without_nuls(json_string(query), length);
}

/* Sets `meaning` if the query's vector can be compared with stored ones, or else says why not. */
static int find_meaning(struct operation_context *context, struct kb_search *search,
                        struct error *err)
{
    const struct kb_vectors *vectors = &context->query->vectors;
    struct json *reply = context->reply;
    struct error fault;
    if (embeddings_read(context->query, &fault) < 0) {
        json_set_string(reply, "fault", fault.text);
        return 0;
    }
    context->endpoint_works = true;
    int clash = kb_vectors_clash(context->db, vectors, err);
    if (clash > 0) {
        context->odd_length = vectors->dimensions;
        json_set_string(reply, "fault",
                        "the embeddings endpoint gave a vector of another length than before; if "
                        "it does again, everything is embedded anew");
    } else if (text_equal(vectors->model, context->model) &&
               (json_get_int(reply, "embedded", 0) || !json_get_int(reply, "waiting", 0))) {
        search->meaning = vectors;
    }
    return clash < 0 ? clash : 0;
}

static int run_search(struct operation_context *context, struct error *err)
{
    autofree char *query = operations_query(context->arguments);
    int64_t limit = json_get_int(context->arguments, "limit", HITS_USUAL);
    struct kb_search search = {
        .text = query,
        .scope = context->scope,
        .limit = limit > 0 && limit < HITS_MAX ? (size_t)limit : HITS_MAX,
        .follow_links = json_true(json_get(context->arguments, "follow_links")),
    };
    int result = count_vectors(context, err);
    if (result < 0 || (context->query && (result = find_meaning(context, &search, err)) < 0))
        return result;

    char *text = NULL;
    json_set_string(context->reply, "mode", search.meaning ? "hybrid" : "keyword");
    return adopt(kb_search(context->db, &search, &text, err), &text, context->reply, "hits", err);
}

static const struct kb_operation operations[] = {
    {"read", check_read, run_read, "kb_read"},
    {"export", check_scope, run_export, "kb_read"},
    {"status", check_scope, run_status, "kb_read"},
    {"search", check_search, run_search, "kb_search", .embeds_query = true},
    {"write", check_write, run_write, "kb_write", .changes = true},
    {"resolve", check_scope, run_resolve, "kb_write"},
    {"import", check_scope, run_import, "kb_write", .changes = true},
    {"restore", check_scope, run_restore, "kb_write", .changes = true},
    {"delete", check_scope, run_delete, "kb_delete", .changes = true},
    {"delete_document", check_document, run_delete_document, "kb_delete", .changes = true},
    {"purge", check_scope, run_purge, "kb_write", .changes = true},
};

const struct kb_operation *operations_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (text_equal(operations[i].name, name))
            return &operations[i];
    return NULL;
}

int operations_run(const struct kb_operation *operation, struct operation_context *context,
                   struct error *err)
{
    const char *uri = uri_of(context->arguments, operation->embeds_query ? "scope" : "uri");
    autofree char *scope = NULL;
    int result = kb_resolve(context->db, uri, &scope, err);
    context->scope = scope;
    if (result == 0)
        result = operation->run(context, err);
    context->scope = NULL;
    return result;
}
