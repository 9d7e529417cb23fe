#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "client/complain.h"
#include "client/kb/folders.h"
#include "client/kb/remote.h"
#include "client/table.h"
#include "db/kb_uri.h"

static void print_document(const struct json *document)
{
    const struct json *content = json_get(document, "content");
    autobuf struct buf inert = {0};
    if (isatty(STDOUT_FILENO))
        text_add_inert(&inert, json_string(content), json_length(content), true);
    fputs(inert.length ? buf_text(&inert) : json_string(content), stdout);
}

static void print_found(const struct json *reply)
{
    const struct json *found = json_first(reply);
    if (text_equal(json_key(found), "document")) {
        print_document(found);
        return;
    }
    if (!json_length(found))
        printf("no %sdocuments\n", text_equal(json_key(found), "deleted") ? "deleted " : "");
    JSON_FOREACH (row, found) {
        const char *uri = json_get_string(row, "uri");
        if (json_get(row, "documents"))
            table_print_line("%s  %" PRId64 " documents", uri, json_get_int(row, "documents", 0));
        else
            table_print_line("%s  version %" PRId64 ", %s, %s%s", uri,
                             json_get_int(row, "version", 0), json_get_string(row, "written_at"),
                             units_size((uint64_t)json_get_int(row, "bytes", 0)).text,
                             json_true(json_get(row, "current")) ? ", current" : "");
    }
}

static void print_backlog(const struct json *reply)
{
    if (json_get_int(reply, "waiting", 0))
        printf("passages that wait to be embedded: %" PRId64 "\n",
               json_get_int(reply, "waiting", 0));
    if (json_get_int(reply, "refused", 0))
        printf("passages that were refused: %" PRId64 "; `sandboxctl reload` tries them again\n",
               json_get_int(reply, "refused", 0));
    if (json_get(reply, "fault"))
        table_print_line("%s", json_get_string(reply, "fault"));
}

static void print_hits(const struct json *reply)
{
    const struct json *hits = json_get(reply, "hits");
    JSON_FOREACH (hit, hits) {
        const char *source = json_get_string(hit, "linked_from");
        autostrv struct strv lines = {0};
        strv_split(&lines, json_get_string(hit, "snippet"), "\r\n");
        table_print_line("%s:%" PRId64 "%s%s", json_get_string(hit, "uri"),
                         json_get_int(hit, "line", 0), source ? "  linked from " : "",
                         source ? source : "");
        STRV_FOREACH (line, &lines)
            table_print_line("    %s", line);
    }
    printf("%zu found by %s search\n", json_length(hits), json_get_string(reply, "mode"));
    print_backlog(reply);
}

static void print_status(const struct json *reply)
{
    const struct json *holds = json_get(reply, "holds");
    table_print_line("%s: %s", json_get_string(reply, "file"),
                     units_size((uint64_t)json_get_int(holds, "bytes", 0)).text);
    printf("%" PRId64 " documents, %" PRId64 " versions, %" PRId64 " passages\n",
           json_get_int(holds, "documents", 0), json_get_int(holds, "versions", 0),
           json_get_int(holds, "passages", 0));
    if (json_get(reply, "model"))
        table_print_line("%" PRId64 " embedded by %s", json_get_int(reply, "embedded", 0),
                         json_get_string(reply, "model"));
    else
        puts("search is by keyword; embeddings.url makes it semantic too");
    print_backlog(reply);
}

static void print_changes(const struct json *reply, const char *what)
{
    if (!json_length(json_get(reply, "documents")))
        printf("nothing was there to be %s\n", what);
    JSON_FOREACH (row, json_get(reply, "documents"))
        table_print_line("%s: %s, version %" PRId64, json_get_string(row, "uri"),
                         json_true(json_get(row, "changed")) ? what : "unchanged",
                         json_get_int(row, "version", 0));
}

static void print_restored(const struct json *reply)
{
    print_changes(reply, "restored");
}

static void print_deleted(const struct json *reply)
{
    print_changes(reply, "deleted");
}

static void print_purged(const struct json *reply)
{
    printf("versions erased: %" PRId64 "\n", json_get_int(reply, "purged", 0));
}

struct task {
    const char *operation;
    void (*print)(const struct json *reply);
    const char *version_key; /* of the second word */
    int (*transfer)(const struct options *options, const char *path, const char *scope);
};

#define DOES(...) (&(const struct task){__VA_ARGS__})

static const struct action_row actions[] = {
    {"status", NULL, "show how much it holds", DOES("status", print_status)},
    {"import", "FOLDER [SCOPE]", "add or update a folder's documents",
     DOES(.transfer = folders_import)},
    {"export", "FOLDER [SCOPE]", "write documents to a new folder",
     DOES(.transfer = folders_export)},
    {"search", "WORD...", "find passages", DOES("search", print_hits)},
    {"list", "[SCOPE]", "show what is there", DOES("read", print_found)},
    {"read", "URI [VERSION]", "print a document", DOES("read", print_found, "version")},
    {"history", "[URI|SCOPE]", "show a document's versions, or what was deleted",
     DOES("read", print_found)},
    {"restore", "URI|SCOPE [VERSION]", "bring back a version, or what was deleted",
     DOES("restore", print_restored, "restore")},
    {"delete", "URI|SCOPE", "delete, in a way that restore undoes", DOES("delete", print_deleted)},
    {"purge", "URI|SCOPE", "erase old versions for good", DOES("purge", print_purged)},
    {0},
};

static const char *word_at(const struct options *options, size_t place)
{
    return place < options->words.count ? options->words.items[place] : NULL;
}

/* These return the exit status. */
static int add_count(struct json *arguments, const char *key, const char *what, const char *text)
{
    int64_t count;
    int failure = text ? verb_parse_count(text, what, &count) : 0;
    if (text && !failure)
        json_set_int(arguments, key, count);
    return failure;
}

static int add_search(struct json *arguments, const struct options *options)
{
    struct strv words = {options->words.items + 1, options->words.count - 1};
    autofree char *query = strv_join(&words, " ");
    json_set_string(arguments, "query", query);
    json_set_bool(arguments, "follow_links", options_get(options, "--links"));
    return add_count(arguments, "limit", "--limit", options_get(options, "--limit"));
}

static int ask(const struct task *task, const struct options *options, const char *uri)
{
    bool searching = text_equal(task->operation, "search");
    autojson struct json *arguments = json_new_object();
    json_set_string(arguments, searching ? "scope" : "uri", uri);
    json_set_bool(arguments, "history", text_equal(options->action->name, "history"));
    json_set_bool(arguments, "list", text_equal(options->action->name, "list"));
    if (searching ? add_search(arguments, options)
                  : add_count(arguments, task->version_key, "the version", word_at(options, 2)))
        return EXIT_USAGE;
    if (!searching && word_at(options, 2) && !kb_uri_is_whole(uri))
        return verb_usage("a version goes with the URI of one document, not with %s", uri);

    autoconnection struct connection connection = {.fd = -1};
    autojson struct json *reply = NULL;
    struct error err;
    int result = remote_ask(&connection, task->operation, TAKE(arguments), &reply, &err);
    if (result < 0)
        return verb_fail(result, &err);
    if (options_get(options, "--json"))
        result = verb_print_json(reply);
    else
        task->print(reply);
    if (!json_get(reply, "stopped_at"))
        return result;
    complain("it stopped at %" PRId64 ", and there may be more; %s",
             json_get_int(reply, "stopped_at", 0),
             text_equal(task->operation, "read") ? "give a narrower scope"
                                                 : "run it again for the rest");
    return 1;
}

static int run(const struct options *options)
{
    const struct task *task = options->action->how;
    bool searching = text_equal(task->operation, "search");
    const char *word = searching ? NULL : word_at(options, task->transfer ? 2 : 1);
    const char *uri = word ? word : options_get(options, "--scope");
    struct error err;
    if (uri && kb_uri_check_scope(uri, &err) < 0)
        return verb_usage("%s", err.text);
    return task->transfer ? task->transfer(options, word_at(options, 1), uri)
                          : ask(task, options, uri);
}

const struct verb kb_verb = {
    .name = "kb",
    .summary = "Import, search, export and look after your knowledge base",
    .actions = actions,
    .options =
        (const struct option_row[]){
            {"--scope", "SCOPE", "the start of a URI, like kb://namespace/collection", NULL},
            {"--limit", "N", "at most this many (5)", "-n", .actions = "search"},
            {"--links", NULL, "add the documents that the hits link to", .actions = "search"},
            {"--all", NULL, "text files of any ending, not only .md, .txt and the like",
             .actions = "import"},
            {"--no-ignore", NULL, "also files that .gitignore leaves out", .actions = "import"},
            {"--replace", NULL, "also replace documents from another source", .actions = "import"},
            {"--encoding", "NAME", "of files with no byte order mark (utf-8)", .actions = "import"},
            OPTION_JSON,
            {0},
        },
    .examples = "  sandboxctl kb import ~/notes kb://home/notes\n"
                "  sandboxctl kb search when is the boiler serviced\n"
                "  sandboxctl kb export backup              # or - for JSON lines\n"
                "  sandboxctl kb history kb://home          # what was deleted there\n"
                "  sandboxctl kb restore kb://home/notes/boiler.md 2\n"
                "  sandboxctl kb purge kb://home            # erases old versions for good\n",
    .run = run,
};
