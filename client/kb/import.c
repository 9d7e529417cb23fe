#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"
#include "client/complain.h"
#include "client/kb/folders.h"
#include "client/kb/gitignore.h"
#include "client/kb/key_files.h"
#include "client/kb/reading.h"
#include "client/kb/remote.h"
#include "client/table.h"
#include "db/kb.h"
#include "db/kb_uri.h"
#include "proto/jsonrpc.h"

#define BATCH_DOCUMENTS 100
#define BATCH_BYTES     (256 * KIB) /* of JSON: the user's other calls wait for one batch at most */

struct import {
    struct connection connection;
    char *folder;
    char *base;           /* the start of a URI that the folder stands for */
    char *target;         /* the URI that one file was given, if any */
    const char *encoding; /* of files with no byte order mark; NULL for UTF-8 */
    bool all;
    bool replace;
    bool use_gitignore;
    bool one_file; /* that the user named */
    bool exported; /* by sandboxctl, so that its files are taken exactly as they are */
    struct strv names;
    struct json *batch;
    size_t batch_bytes;
    double shown; /* when progress was last shown */
    size_t written;
    size_t replaced; /* of those written */
    size_t unchanged;
    struct json *skipped; /* a path and a reason for each */
    size_t failed;
};

static void fail(struct import *import, const char *name, const char *why)
{
    complain("%s: %s", name, why);
    import->failed++;
}

static void skip(struct import *import, const char *name, const char *reason)
{
    complain("%s: skipped: %s", name, reason);
    autofree char *path = reading_uri("", name);
    struct json *row = json_append(import->skipped, json_new_object());
    json_set_string(row, "path", path);
    json_set_string(row, "reason", reason);
}

static bool has_text_ending(const char *name)
{
    static const char *const endings[] = {".md",   ".markdown", ".mdx",  ".txt",
                                          ".text", ".rst",      ".adoc", ".org"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

/* A note such as id_rsa.md is about a key, and is judged by its text. */
static bool has_key_name(const char *name)
{
    return key_files_match_name(name) && !has_text_ending(name);
}

/* NULL if the file is to be read, or the folder entered. Links are not followed, since they could
 * lead to anything of the user's. */
static const char *reason_to_skip(const struct import *import, const struct gitignore *ignore,
                                  const FTSENT *entry)
{
    const char *name = entry->fts_name;
    bool is_folder = entry->fts_info == FTS_D;
    if (entry->fts_level == FTS_ROOTLEVEL)
        return NULL;
    if (!import->exported && *name == '.')
        return "hidden";
    if (gitignore_matches(ignore, entry->fts_path, is_folder))
        return "ignored by git (--no-ignore takes it)";
    if (is_folder || entry->fts_errno)
        return NULL;
    if (entry->fts_info != FTS_F)
        return entry->fts_info == FTS_SL ? "a symbolic link" : "not a regular file";
    if (import->exported)
        return NULL;
    if (has_key_name(name))
        return "named like a key file";
    return import->all || !strchr(name, '.') || has_text_ending(name)
               ? NULL
               : "not a note by its ending (--all takes any text file)";
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Returns whether to go into the entry. */
static bool visit(struct import *import, struct gitignore *ignore, const FTSENT *entry)
{
    const char *name = entry->fts_path + strlen(import->folder);
    name += *name == '/';
    if (import->exported && text_equal(name, FOLDERS_OWN))
        return false;
    const char *reason = reason_to_skip(import, ignore, entry);
    struct error err;
    if (reason)
        skip(import, name, reason);
    else if (entry->fts_errno)
        fail(import, entry->fts_path, strerror(entry->fts_errno));
    else if (entry->fts_info == FTS_F)
        STRV_ADD(&import->names, name);
    else if (import->use_gitignore && gitignore_enter(ignore, entry->fts_path, &err) < 0)
        fail(import, entry->fts_path, err.text);
    else
        return true;
    return false;
}

static int find_files(struct import *import, struct error *err)
{
    CLEANUP(gitignore_free) struct gitignore ignore = {0};
    if (import->use_gitignore && gitignore_start(&ignore, import->folder, err) < 0)
        return -EIO;
    FTS *walk = fts_open((char *[]){import->folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        return error_errno(err, "cannot read %s", import->folder);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_DNR)
            gitignore_leave(&ignore, entry->fts_path);
        if (entry->fts_info != FTS_DP && !visit(import, &ignore, entry))
            fts_set(walk, entry, FTS_SKIP);
    }
    fts_close(walk);
    return 0;
}

static int send_batch(struct import *import, struct error *err)
{
    autojson struct json *reply = NULL;
    struct json *arguments = remote_about(import->base);
    json_set(arguments, "documents", import->batch);
    import->batch = json_new_array();
    import->batch_bytes = 0;
    int result = remote_ask(&import->connection, "import", arguments, &reply, err);
    JSON_FOREACH (row, json_get(reply, "documents")) {
        if (json_get(row, "error"))
            fail(import, json_get_string(row, "uri"), json_get_string(row, "error"));
        else if (json_true(json_get(row, "changed")))
            import->written++;
        else
            import->unchanged++;
        import->replaced += json_true(json_get(row, "replaced"));
    }
    return result;
}

static struct json *exported_document(const struct import *import, const char *name,
                                      const struct buf *file, struct error *err)
{
    autofree char *path = mem_printf("%s/" FOLDERS_ABOUT "/%s", import->folder, name);
    autojson struct json *about = NULL;
    if (utf8_valid_length(buf_text(file), file->length) < file->length) {
        error_set(err, EILSEQ, "the files of an export are UTF-8, and it is not; save it as UTF-8");
        return NULL;
    }
    if (file_exists(path) && json_parse_file(path, &about, err) < 0)
        return NULL;
    struct json *document = json_new_object();
    json_set(document, "content", json_new_bytes(buf_text(file), file->length));
    json_set(document, "metadata", json_take(about, "metadata"));
    json_set(document, "links", json_take(about, "links"));
    return document;
}

/* Whether a file is valid both in UTF-8 and in `encoding`, with different texts. A file with NUL
 * bytes does not count as UTF-8 text. */
static bool is_ambiguous(const struct buf *file, const char *encoding)
{
    autobuf struct buf plain = {0};
    autobuf struct buf named = {0};
    return reading_add_text(&plain, file, NULL, NULL) == 0 &&
           reading_add_text(&named, file, encoding, NULL) == 0 &&
           !text_equal(buf_text(&plain), buf_text(&named));
}

static struct json *saved_document(const struct import *import, const char *uri,
                                   const struct buf *file, struct error *err)
{
    /* One --encoding for a folder of mixed files would garble those that are UTF-8. */
    if (import->encoding && import->names.count > 1 && is_ambiguous(file, import->encoding)) {
        error_set(err, EILSEQ,
                  "it is valid UTF-8 too; import it without --encoding, or by itself if it is %s",
                  import->encoding);
        return NULL;
    }
    autobuf struct buf text = {0};
    if (reading_add_text(&text, file, import->encoding, err) < 0)
        return NULL;
    struct json *document = json_new_object();
    json_set_string(document, "content", buf_text(&text));
    json_set(document, "links", reading_links(uri, buf_text(&text)));
    json_set_bool(document, "links_from_content", true);
    return document;
}

/* If a name had to be escaped, a file that really has the escaped name gets the URI. */
static bool is_taken(const struct import *import, const char *name, const char *uri)
{
    const char *spelt = text_after(uri, import->base);
    return !text_equal(spelt, name) && strv_contains(&import->names, spelt);
}

/* Returns NULL, and leaves `err` empty, if the file is not text. */
static struct json *read_document(const struct import *import, const char *name, struct error *err)
{
    autofree char *path = mem_printf("%s/%s", import->folder, name);
    autofree char *uri =
        import->target ? mem_strdup(import->target) : reading_uri(import->base, name);
    autobuf struct buf file = {0};
    int result = kb_uri_check_document(uri, err);
    if (result == 0 && !import->target && is_taken(import, name, uri))
        result = error_set(err, EEXIST, "another file is imported as %s; rename one", uri);
    if (result == 0 && (result = file_read(path, KB_CONTENT_MAX, &file)) < 0)
        error_set(err, -result, "%s",
                  result == -EFBIG ? "it is over 8 MiB; split it" : strerror(-result));
    struct json *document = result < 0         ? NULL
                            : import->exported ? exported_document(import, name, &file, err)
                                               : saved_document(import, uri, &file, err);
    if (!document)
        return NULL;
    autofree char *source = reading_uri("", path);
    json_set_string(document, "uri", uri);
    json_set_string(document, "source", source);
    json_set_bool(document, "replace", import->replace);
    return document;
}

/* Skips or fails a file that has been read, if it is not to be sent. */
static bool leave_out(struct import *import, const char *name, const struct json *document)
{
    const char *text = json_get_string(document, "content");
    bool is_key = text && !import->exported &&
                  (key_files_match_text(text) || (import->one_file && has_key_name(name)));
    if (is_key && import->one_file)
        fail(import, name,
             "it is a key file by its name or its text, and agents could read it; import a copy "
             "without the key");
    else if (is_key)
        skip(import, name, "holds a key or token");
    else if (!document)
        skip(import, name,
             has_text_ending(name)
                 ? "has a NUL byte; if it is UTF-16 text, give --encoding utf-16le or utf-16be"
                 : "binary");
    return is_key || !document;
}

static int add_file(struct import *import, const char *name, struct error *err)
{
    struct error fault = {""};
    autojson struct json *document = read_document(import, name, &fault);
    autobuf struct buf encoded = {0};
    json_write(&encoded, document);
    if (encoded.length > JSONRPC_MESSAGE_MAX - 16 * KIB)
        error_set(&fault, EFBIG, "it is too large to send; split it");
    if (*fault.text) {
        fail(import, name, fault.text);
        return 0;
    }
    if (leave_out(import, name, document))
        return 0;
    bool full = json_length(import->batch) == BATCH_DOCUMENTS ||
                (import->batch_bytes && import->batch_bytes + encoded.length > BATCH_BYTES);
    int result = full ? send_batch(import, err) : 0;
    import->batch_bytes += encoded.length;
    json_append(import->batch, TAKE(document));
    return result;
}

/* Updates one line on a terminal, and otherwise prints a line now and then. */
static void show_progress(struct import *import, size_t done)
{
    bool terminal = isatty(STDERR_FILENO);
    bool last = done == import->names.count;
    if (!last && clock_now() - import->shown < (terminal ? 0.1 : 2))
        return;
    import->shown = clock_now();
    fprintf(stderr, "%zu/%zu files%c", done, import->names.count, terminal && !last ? '\r' : '\n');
}

static int send_files(struct import *import, struct error *err)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < import->names.count; i++) {
        show_progress(import, i);
        result = add_file(import, import->names.items[i], err);
    }
    if (result == 0 && (result = send_batch(import, err)) == 0)
        show_progress(import, import->names.count);
    return result;
}

/* As with cp, one file goes into a scope that exists, and otherwise takes a whole URI as its own.
 */
static int find_target(struct import *import, const char *uri, struct error *err)
{
    autojson struct json *reply = NULL;
    int result = remote_ask(&import->connection, "resolve", remote_about(uri), &reply, err);
    if (result == 0 && !json_true(json_get(reply, "checks_sources")))
        return error_set(err, EPROTO,
                         "the running daemon is an older one, which would replace any document; "
                         "run `sandboxctl stop` and import again");
    if (result == 0 && import->one_file && kb_uri_is_whole(json_get_string(reply, "scope")))
        import->target = mem_strdup(uri);
    return result;
}

/* Sets the folder and the base, and the one name if `path` is a file. */
static int locate(struct import *import, const char *path, const char *scope, struct error *err)
{
    struct stat info;
    autofree char *real = realpath(path, NULL);
    if (!real || stat(real, &info) < 0)
        return error_errno(err, "cannot read %s", path);
    import->one_file = !S_ISDIR(info.st_mode);
    if (import->one_file)
        STRV_ADD(&import->names, strrchr(real, '/') + 1);
    import->folder = import->one_file ? paths_parent(real) : TAKE(real);

    autofree char *mark = mem_printf("%s/" FOLDERS_SCOPE, import->folder);
    autofree char *usual = reading_uri(KB_URI_ROOT "files", strrchr(import->folder, '/'));
    autobuf struct buf origin = {0};
    import->exported = file_read(mark, 4 * KIB, &origin) == 0;
    import->use_gitignore &= !import->exported;
    buf_trim(&origin);
    scope = scope ? scope : import->exported ? buf_text(&origin) : usual;
    if (kb_uri_check_scope(scope, err) < 0)
        return -EINVAL;
    import->base = kb_uri_folder(scope);
    int result = find_target(import, scope, err);
    return result < 0 || import->one_file ? result : find_files(import, err);
}

static void summarise(const struct import *import, bool as_json)
{
    const char *uri = import->target ? import->target : import->base;
    autofree char *replaced =
        import->replaced ? mem_printf(" (%zu replaced)", import->replaced) : mem_strdup("");
    autojson struct json *summary = remote_about(uri);
    json_set_int(summary, "imported", (int64_t)import->written);
    json_set_int(summary, "replaced", (int64_t)import->replaced);
    json_set_int(summary, "unchanged", (int64_t)import->unchanged);
    json_set_int(summary, "skipped", (int64_t)json_length(import->skipped));
    json_set(summary, "skipped_files", json_copy(import->skipped));
    json_set_int(summary, "failed", (int64_t)import->failed);
    if (as_json)
        verb_print_json(summary);
    else
        table_print_line("%s: %zu imported%s, %zu unchanged, %zu failed, %zu skipped", uri,
                         import->written, replaced, import->unchanged, import->failed,
                         json_length(import->skipped));
}

int folders_import(const struct options *options, const char *path, const char *scope)
{
    const char *encoding = options_get(options, "--encoding");
    autobuf struct buf nothing = {0};
    if (encoding && utf8_add_converted(&nothing, "", 0, encoding) < 0)
        return verb_usage("--encoding \"%s\" is unknown; `iconv -l` lists the names", encoding);
    struct import import = {.connection.fd = -1,
                            .encoding = encoding,
                            .all = options_get(options, "--all"),
                            .replace = options_get(options, "--replace"),
                            .use_gitignore = !options_get(options, "--no-ignore"),
                            .skipped = json_new_array(),
                            .batch = json_new_array()};
    struct error err;
    int result = locate(&import, path, scope, &err);
    if (result == 0) {
        result = send_files(&import, &err);
        summarise(&import, options_get(options, "--json"));
    }
    connection_free(&import.connection);
    strv_free(&import.names);
    json_free(import.batch);
    json_free(import.skipped);
    free(import.folder);
    free(import.base);
    free(import.target);
    return result < 0 ? verb_fail(result, &err) : import.failed > 0;
}
