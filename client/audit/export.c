/* Runs as JSON lines or CSV, oldest first, in constant memory. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "client/audit/actions.h"

#define FLUSH_AT (64 * KIB)

static const char *const csv_columns[] = {
    "id",        "session_id",  "parent_id", "uid",         "client",     "profile",
    "workspace", "tool",        "status",    "exit_code",   "started_at", "duration_ms",
    "cpu_ms",    "peak_memory", "runtime",   "enforcement", "breaches",   "error",
    "input",     "arguments",   "stdout",    "stderr",
};

struct writer {
    struct buf out;
    struct error *err;
};

static int flush(struct writer *writer, size_t at_least)
{
    if (writer->out.length < at_least)
        return 0;
    errno = -file_write_all(STDOUT_FILENO, buf_text(&writer->out), writer->out.length);
    buf_truncate(&writer->out, 0);
    return errno ? error_errno(writer->err, "cannot write the export") : 0;
}

static int add_line(void *context, const struct json *row)
{
    struct writer *writer = context;
    json_write(&writer->out, row);
    buf_add_char(&writer->out, '\n');
    return flush(writer, FLUSH_AT);
}

static void add_text_cell(struct buf *out, const char *text, size_t length)
{
    autobuf struct buf inert = {0};
    text_add_inert(&inert, text, length, true);
    const char *at = buf_text(&inert);
    const char *first = at + strspn(at, " \n");
    /* A spreadsheet reads such a cell as a formula. A leading apostrophe makes it text. */
    buf_add_text(out, *first && strchr("=+-@\t", *first) ? "\"'" : "\"");
    for (const char *quote; (quote = strchr(at, '"')); at = quote + 1) {
        buf_add(out, at, (size_t)(quote - at) + 1);
        buf_add_char(out, '"');
    }
    buf_add_text(out, at);
    buf_add_char(out, '"');
}

static int add_record(void *context, const struct json *row)
{
    struct writer *writer = context;
    struct buf *out = &writer->out;
    for (size_t i = 0; i < COUNT_OF(csv_columns); i++) {
        const struct json *value = json_get(row, csv_columns[i]);
        autobuf struct buf words = {0};
        JSON_FOREACH (item, value)
            buf_printf(&words, "%s%s", words.length ? " " : "", json_scalar(item));
        if (json_string(value))
            add_text_cell(out, json_string(value), json_length(value));
        else if (words.length)
            add_text_cell(out, buf_text(&words), words.length);
        else if (json_scalar(value))
            buf_add_text(out, json_scalar(value));
        buf_add_text(out, i + 1 < COUNT_OF(csv_columns) ? "," : "\r\n");
    }
    return flush(writer, FLUSH_AT);
}

int action_export(struct review *review)
{
    bool csv = text_equal(options_get(review->options, "--format"), "csv");
    struct writer writer = {.err = review->err};
    for (size_t i = 0; csv && i < COUNT_OF(csv_columns); i++)
        buf_printf(&writer.out, "%s%s", csv_columns[i],
                   i + 1 < COUNT_OF(csv_columns) ? "," : "\r\n");

    json_set_int(review->query, "detail", AUDIT_WHOLE);
    json_set_bool(review->query, "oldest_first", true);
    int result = source_query(review->source, review->query, csv ? add_record : add_line, &writer,
                              review->err);
    if (result == 0)
        result = flush(&writer, 0);
    buf_free(&writer.out);
    return result;
}

int action_query(struct review *review)
{
    const char *text = review->options->words.items[1];
    autojson struct json *query = NULL;
    autojson struct json *id = json_new_int(1);
    struct writer writer = {.err = review->err};
    int result = json_parse(text, strlen(text), &query, review->err);
    if (result == 0)
        result = source_query(review->source, query, add_line, &writer, review->err);
    autojson struct json *end = result < 0
                                    ? jsonrpc_error(id, JSONRPC_INTERNAL_ERROR, review->err->text)
                                    : jsonrpc_result(id, json_new_null());
    add_line(&writer, end);
    flush(&writer, 0);
    buf_free(&writer.out);
    return 0;
}
