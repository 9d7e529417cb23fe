#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/paths.h"
#include "base/text.h"
#include "client/audit/source.h"
#include "client/complain.h"
#include "client/diff/pager.h"
#include "client/diff/stat.h"
#include "client/verb.h"

struct printer {
    bool to_terminal;
    bool wants_pager; /* it starts with the first row, so that an error is not hidden behind it */
    pid_t pager;
    size_t rows;
    struct display display;
    struct stat_table table;
    struct strv warnings;
    struct error *err;
};

static void print_piece(struct printer *printer, const struct json *piece)
{
    autobuf struct buf bytes = {0};
    base64_decode(&bytes, json_string(piece), json_length(piece));
    if (printer->to_terminal)
        display_print(&printer->display, buf_text(&bytes), bytes.length);
    else
        fwrite(buf_text(&bytes), 1, bytes.length, stdout);
}

static int print_row(void *context, const struct json *row)
{
    struct printer *printer = context;
    if (!printer->rows++ && printer->wants_pager)
        printer->pager = pager_start();
    if (json_get(row, "patch"))
        print_piece(printer, json_get(row, "patch"));
    else if (json_get(row, "path"))
        stat_print_file(&printer->table, row);
    else
        STRV_ADD(&printer->warnings, json_get_string(row, "warning"));
    return ferror(stdout) ? error_errno(printer->err, "cannot write the diff") : 0;
}

static int print_diff(struct source *source, struct json *query, const struct options *options,
                      struct error *err)
{
    struct printer printer = {.to_terminal = isatty(STDOUT_FILENO), .err = err};
    bool is_capable = printer.to_terminal && !text_equal(getenv("TERM"), "dumb");
    printer.wants_pager = is_capable && !options_get(options, "--no-pager");
    printer.display.coloured = is_capable && !paths_variable("NO_COLOR");
    printer.table.display = &printer.display;

    autofree char *cwd = getcwd(NULL, 0);
    struct json *wanted = json_set(query, "diff", json_new_object());
    json_set_string(wanted, "cwd", cwd);
    json_set_bool(wanted, "binary", !printer.to_terminal && !options_get(options, "--stat"));
    json_set_bool(wanted, "stat", options_get(options, "--stat"));
    int result = source_query(source, query, print_row, &printer, err);
    if (result == 0 && printer.table.files)
        stat_print_total(&printer.table);
    if (result == 0 && fflush(stdout) != 0)
        result = error_errno(err, "cannot write the diff");
    pager_wait(printer.pager);

    if (result == 0 && !printer.rows)
        complain("no changes are on record for that");
    STRV_FOREACH (warning, &printer.warnings)
        complain("%s", warning);
    strv_free(&printer.warnings);
    buf_free(&printer.display.pending);
    return result == -EPIPE && printer.pager ? 0 : result;
}

static int check_runs(struct source *source, const struct json *query, struct error *err)
{
    int64_t session = json_get_int(query, "session", 0);
    autojson struct json *found = NULL;
    if (json_get(query, "run")) {
        int result = source_find_run(source, json_get_int(query, "run", 0), &found, err);
        if (text_equal(json_get_string(found, "status"), "running"))
            complain("that run is still going on; its changes are recorded when it ends");
        return result;
    }
    autojson struct json *any = json_new_object();
    json_set_int(any, "session", session);
    json_set_int(any, "limit", 1);
    int result = session ? source_collect(source, any, &found, err) : 0;
    if (session && result == 0 && !json_length(found))
        return error_set(err, ENOENT,
                         "session %" PRId64 " has no runs; `sandboxctl audit` lists them", session);
    return result;
}

static int add_id(struct json *query, const char *key, const char *text, const char *what)
{
    int64_t id;
    if (!text)
        return 0;
    if (verb_parse_count(text, what, &id))
        return EXIT_USAGE;
    json_set_int(query, key, id);
    return 0;
}

static int run(const struct options *options)
{
    const char *session = options_get(options, "--session");
    const char *since = options_get(options, "--since");
    if (options->words.count != (session || since ? 0 : 1))
        return verb_usage("diff takes either one run's id, or --session and --since; "
                          "`sandboxctl audit` lists the runs");
    struct error err = {""};
    autofree char *time = since ? audit_parse_time(since, &err) : NULL;
    if (since && !time)
        return verb_usage("--since: %s", err.text);
    autojson struct json *query = json_new_object();
    json_set_string(query, "since", time);
    if (add_id(query, "run", options->words.count ? options->words.items[0] : NULL, "the id") ||
        add_id(query, "session", session, "--session"))
        return EXIT_USAGE;

    autosource struct source source = {0};
    int result = source_open(&source, NULL, &err);
    if (result == 0)
        result = check_runs(&source, query, &err);
    if (result == 0)
        result = print_diff(&source, query, options, &err);
    return result == -EPIPE ? 128 + SIGPIPE : result < 0 ? verb_fail(result, &err) : 0;
}

const struct verb diff_verb = {
    .name = "diff",
    .summary = "Show what runs changed in their folder, as a patch for git apply",
    .details = "For several runs it shows the net change. On a terminal it is coloured, and paged\n"
               "with PAGER or less.\n",
    .words = "[RUN]",
    .options =
        (const struct option_row[]){
            {"--session", "ID", "the runs of this session", NULL},
            {"--since", "TIME", "the runs from this long ago (2h), or this time in UTC", NULL},
            {"--stat", NULL, "only the paths, and how many lines changed", NULL},
            {"--no-pager", NULL, "do not start a pager", NULL},
            {0},
        },
    .examples = "  sandboxctl diff 17\n"
                "  sandboxctl diff --since 2h --stat\n"
                "  sandboxctl diff --session 4 > session.patch\n",
    .run = run,
};
