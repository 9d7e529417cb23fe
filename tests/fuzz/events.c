/* Server-sent events, and the lines that they and JSON-RPC are cut into. */
#include <errno.h>

#include "proto/sse.h"
#include "tests/fuzz/fuzz.h"

#define LIMIT 48 /* low, so that inputs pass it */

static void note_line(const struct line *line, struct buf *transcript)
{
    HOLDS(line->length <= LIMIT);
    autojson struct json *id = line->overflow ? skim_id(line->overflow) : NULL;
    json_write(transcript, id);
    buf_printf(transcript, " %d %zu:", lines_is_blank(line), line->length);
    buf_add(transcript, line->text, line->length);
}

static void read_lines(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    struct lines lines = {.limit = LIMIT};
    size_t owed = 0;
    for (size_t at = 0; at < size; at++)
        owed += data[at] == '\n';
    for (size_t at = 0; at < size; at += piece) {
        buf_add(&lines.pending, data + at, fuzz_piece(size, at, piece));
        for (struct line line; lines_next(&lines, &line); owed--) {
            HOLDS(!memchr(line.text, '\n', line.length));
            note_line(&line, transcript);
        }
        HOLDS(lines.pending.length <= LIMIT + 1);
    }
    HOLDS(owed == 0);
    lines_free(&lines);
}

static void read_events(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    struct sse sse = {.lines.limit = LIMIT};
    int found = 0;
    for (size_t at = 0; at < size && found == 0; at += piece) {
        sse_add(&sse, data + at, fuzz_piece(size, at, piece));
        for (struct line event; (found = sse_next(&sse, &event)) > 0;)
            note_line(&event, transcript);
    }
    HOLDS(found == 0 || found == -EMSGSIZE);
    buf_add_text(transcript, found ? "refused" : "waiting");
    sse_free(&sse);
}

/* Whatever a server sends as one event comes out as that event, less the newlines before it. */
static void check_round_trip(const char *data, size_t size)
{
    size_t blank = strspn(data, "\r\n");
    autofree char *expected = mem_copy(data, size);
    autobuf struct buf sent = {0};
    buf_add_text(&sent, "data: ");
    for (size_t at = 0; at < size; at++) {
        if (data[at] == '\n' || data[at] == '\r') {
            buf_add_text(&sent, data[at] == '\n' ? "\r\n: hi\ndata: " : "\rdata: ");
            expected[at] = '\n';
        } else {
            buf_add_char(&sent, data[at]);
        }
    }
    buf_add_text(&sent, "\r\n\n");

    struct sse sse = {.lines.limit = size + strlen("data: ")};
    sse_add(&sse, buf_text(&sent), sent.length);
    struct line event = {"", 0, NULL};
    HOLDS(sse_next(&sse, &event) == (size > blank));
    HOLDS(event.length == size - blank && memcmp(event.text, expected + blank, event.length) == 0);
    HOLDS(sse_next(&sse, &event) == 0);
    sse_free(&sse);
}

void fuzz_events(const char *data, size_t size)
{
    fuzz_check_pieces(read_lines, data, size);
    fuzz_check_pieces(read_events, data, size);
    check_round_trip(data, size);
}
