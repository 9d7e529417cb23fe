#include "daemon/tools/kb_wording.h"

#include <inttypes.h>

#include "base/text.h"
#include "db/kb_passages.h"

#define ROWS_PER_PAGE 200
#define LINKS_SHOWN   50

static size_t room_of(const struct call *call)
{
    return (size_t)settings_number(call->profile->settings, "limits.output");
}

static void word_write(struct call *call, const struct json *reply)
{
    const struct json *row = json_first(json_get(reply, "documents"));
    int64_t version = json_get_int(row, "version", 0);
    bool changed = json_true(json_get(row, "changed"));
    buf_printf(&call->result.out,
               changed ? "Wrote %s, version %" PRId64 "%s"
                       : "%s is unchanged, at version %" PRId64 "%s",
               json_get_string(row, "uri"), version,
               changed && version > 1 ? "; kb_read with history lists the earlier ones" : "");
}

static void word_delete(struct call *call, const struct json *reply)
{
    const struct json *row = json_first(json_get(reply, "documents"));
    buf_printf(&call->result.out, "Deleted %s; kb_write with restore %" PRId64 " brings it back",
               json_get_string(row, "uri"), json_get_int(row, "version", 0));
}

/* The lines from the call's "offset" on: as many as fit, but at least one, and at most `most`. */
static void add_page(struct call *call, const char *text, size_t length, int64_t most)
{
    struct result *result = &call->result;
    const char *end = text + length;
    size_t room = room_of(call);
    int64_t first = json_get_int(call->arguments, "offset", 1);
    int64_t last = first - 1;
    int64_t count = 0;
    for (const char *line = text, *next; line < end; line = next) {
        next = kb_passages_after_line(line, end);
        bool fits = result->out.length + (size_t)(next - line) <= room && count - first + 1 < most;
        if (++count == last + 1 && (fits || count == first)) {
            buf_add(&result->out, line, (size_t)(next - line));
            last = count;
        }
    }
    if (first > count && first > 1)
        result_fail(result, STATUS_ERROR, "offset %" PRId64 " is past the last line, %" PRId64,
                    first, count);
    else if (last < count)
        strv_printf(&result->notices,
                    "Lines %" PRId64 "-%" PRId64 " of %" PRId64 "; pass offset %" PRId64
                    " for more.",
                    first, last, count, last + 1);
}

static void note_links(struct strv *notices, const char *label, const struct json *links)
{
    autobuf struct buf list = {0};
    size_t count = 0;
    JSON_FOREACH (link, links)
        if (count++ < LINKS_SHOWN)
            buf_printf(&list, "%s%s", list.length ? ", " : "", json_string(link));
    if (count > LINKS_SHOWN)
        buf_printf(&list, " and %zu more", count - LINKS_SHOWN);
    if (count)
        strv_printf(notices, "%s: %s", label, buf_text(&list));
}

static void add_document(struct call *call, const struct json *document)
{
    struct strv *notices = &call->result.notices;
    const struct json *content = json_get(document, "content");
    autofree char *metadata = json_text(json_get(document, "metadata"));
    add_page(call, json_string(content), json_length(content), INT64_MAX);
    if (json_get_int(call->arguments, "offset", 1) > 1)
        return;
    if (!json_true(json_get(document, "current")))
        strv_printf(notices, "This is an earlier version, of %s UTC.",
                    json_get_string(document, "written_at"));
    if (!text_equal(metadata, "{}"))
        strv_printf(notices, "Metadata: %s", metadata);
    note_links(notices, "Links", json_get(document, "links"));
    note_links(notices, "Linked from", json_get(document, "linked_from"));
}

static void add_entry(struct buf *text, const struct json *row)
{
    buf_add_text(text, json_get_string(row, "uri"));
    if (json_get(row, "documents"))
        buf_printf(text, "  (%" PRId64 " documents)\n", json_get_int(row, "documents", 0));
    else
        buf_printf(text, "  (version %" PRId64 "%s, %" PRId64 " bytes, %s UTC)\n",
                   json_get_int(row, "version", 0),
                   json_true(json_get(row, "current")) ? ", current" : "",
                   json_get_int(row, "bytes", 0), json_get_string(row, "written_at"));
}

static void word_read(struct call *call, const struct json *reply)
{
    const struct json *found = json_first(reply);
    if (text_equal(json_key(found), "document")) {
        add_document(call, found);
        return;
    }
    bool deleted = text_equal(json_key(found), "deleted");
    autobuf struct buf text = {0};
    if (!json_length(found))
        buf_printf(&text, "There are no %s in %s", deleted ? "deleted documents" : "documents",
                   json_get_string(call->arguments, "uri"));
    else if (deleted)
        buf_add_text(&text, "Deleted, and can be restored:\n");
    JSON_FOREACH (row, found)
        add_entry(&text, row);
    add_page(call, buf_text(&text), text.length, ROWS_PER_PAGE);
    if (json_get(reply, "stopped_at"))
        strv_printf(&call->result.notices, "The list stops at %" PRId64 "; there may be more.",
                    json_get_int(reply, "stopped_at", 0));
}

/* The snippet is on one line, so that no document's text can pass for a hit of its own. */
static void add_hit(struct buf *text, size_t number, const struct json *hit)
{
    const char *source = json_get_string(hit, "linked_from");
    autostrv struct strv words = {0};
    strv_split(&words, json_get_string(hit, "snippet"), " \t\r\n");
    autofree char *snippet = strv_join(&words, " ");
    buf_printf(text, "%zu. %s (line %" PRId64 "%s%s)\n   %s\n", number, json_get_string(hit, "uri"),
               json_get_int(hit, "line", 0), source ? ", linked from " : "", source ? source : "",
               snippet);
}

static void word_search(struct call *call, const struct json *reply)
{
    struct result *result = &call->result;
    const struct json *hits = json_get(reply, "hits");
    size_t count = json_length(hits);
    buf_printf(&result->out, "%zu result%s by %s search\n", count, count == 1 ? "" : "s",
               json_get_string(reply, "mode"));
    size_t number = 0;
    JSON_FOREACH (hit, hits) {
        size_t before = result->out.length;
        add_hit(&result->out, ++number, hit);
        if (number > 1 && result->out.length > room_of(call)) {
            buf_truncate(&result->out, before);
            strv_printf(&result->notices, "Only %zu fit in limits.output.", number - 1);
            break;
        }
    }
    if (json_get(reply, "fault"))
        strv_printf(&result->notices, "Note: %s.", json_get_string(reply, "fault"));
    if (json_get_int(reply, "waiting", 0))
        strv_printf(&result->notices,
                    "Passages not embedded yet, and so found only by their words: %" PRId64 ".",
                    json_get_int(reply, "waiting", 0));
    if (json_get_int(reply, "refused", 0))
        strv_printf(&result->notices,
                    "Passages that the endpoint refused, and so found only by their words: %" PRId64
                    ".",
                    json_get_int(reply, "refused", 0));
}

void kb_wording(struct call *call, const struct json *reply)
{
    static const struct {
        const char *operation;
        void (*word)(struct call *call, const struct json *reply);
    } wordings[] = {
        {"write", word_write},
        {"read", word_read},
        {"search", word_search},
        {"delete_document", word_delete},
    };
    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        if (text_equal(wordings[i].operation, call->tool->operation))
            wordings[i].word(call, reply);
}
