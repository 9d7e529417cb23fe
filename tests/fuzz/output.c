/* What reads a run's output, the files that it changed, or a search's results. The input's first
 * byte says which reader the rest is for. */
#include <sys/stat.h>

#include "base/credentials.h"
#include "base/text.h"
#include "client/attach/modes.h"
#include "client/diff/display.h"
#include "client/diff/patch.h"
#include "daemon/run/terminal.h"
#include "daemon/tools/search_provider.h"
#include "tests/fuzz/fuzz.h"

#define COLUMNS_MAX 1000 /* that a sequence can move the cursor past the end of a line */

static void read_terminal(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    struct terminal terminal = {.is_tty = size % 2};
    for (size_t at = 0; at < size; at += piece)
        terminal_write(&terminal, data + at, fuzz_piece(size, at, piece));
    const char *text = buf_text(&terminal.text);
    size_t length = terminal.text.length;
    HOLDS(!memchr(text, '\033', length) && !memchr(text, '\b', length));
    HOLDS(length <= size * COLUMNS_MAX);
    HOLDS(!fuzz_is_utf8(data, size) || fuzz_is_utf8(text, length));
    HOLDS(!terminal_is_plain(data, size) || terminal.is_tty ||
          fuzz_same(&terminal.text, data, size));
    if (fuzz_is_utf8(data, size))
        buf_add(transcript, text, length);
    buf_free(&terminal.text);
}

static void check_terminal(const char *data, size_t size)
{
    fuzz_check_pieces(read_terminal, data, size);

    /* As for a background process, which is read while it writes. */
    struct terminal terminal = {0};
    for (size_t at = 0, piece = 1 + size % 7; at < size; at += piece) {
        terminal_write(&terminal, data + at, fuzz_piece(size, at, piece));
        size_t length = terminal_releasable(&terminal, at % 5 ? TERMINAL_SETTLED : TERMINAL_ALL);
        HOLDS(length <= terminal.text.length);
        terminal_consume(&terminal, length);
        HOLDS(terminal.line <= terminal.text.length);
    }
    buf_free(&terminal.text);
}

/* The reset switches every mode back, and the return switches the same ones again. */
static void read_modes(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    struct modes modes = {0};
    for (size_t at = 0; at < size; at += piece)
        modes_follow(&modes, data + at, fuzz_piece(size, at, piece));
    struct modes terminal = modes;
    modes_add_reset(&modes, transcript);
    modes_follow(&terminal, buf_text(transcript), transcript->length);
    HOLDS(!terminal.switched && !terminal.has_keypad && terminal.state == MODES_TEXT);
    modes_add_return(&modes, transcript);
    modes_follow(&terminal, buf_text(transcript), transcript->length);
    HOLDS(terminal.switched == modes.switched && terminal.has_keypad == modes.has_keypad);
}

static void check_modes(const char *data, size_t size)
{
    fuzz_check_pieces(read_modes, data, size);
}

/* Nothing that comes before a token's line can hide it. */
static void check_credentials(const char *data, size_t size)
{
    static const char token_end[] = "Zq81xw0123456789abcdefghijKLMNOPqrst";
    for (int is_cut = 0; is_cut < 2; is_cut++) {
        autobuf struct buf out = {0};
        HOLDS(credentials_redact(&out, data, size, is_cut) || fuzz_same(&out, data, size));
        HOLDS(!fuzz_is_utf8(data, size) || fuzz_is_utf8(buf_text(&out), out.length));
    }
    autobuf struct buf text = {0};
    autobuf struct buf out = {0};
    buf_add(&text, data, size);
    buf_printf(&text, "\nghp_%s\n", token_end);
    credentials_redact(&out, buf_text(&text), text.length, false);
    HOLDS(fuzz_mentions(data, size, token_end) ||
          !fuzz_mentions(buf_text(&out), out.length, token_end));
}

static int collect(void *context, const char *data, size_t length)
{
    buf_add(context, data, length);
    return 0;
}

static void move_line(struct span *from, struct buf *to)
{
    const char *end = edits_line_end(from->start, from->end);
    buf_add(to, from->start, (size_t)(end - from->start));
    from->start = end;
}

/* Reads "-3,2" or "+3". Returns how many lines come before the range. */
static size_t read_range(const char *text, size_t *count)
{
    char *rest;
    size_t first = strtoul(text + 1, &rest, 10);
    *count = *rest == ',' ? strtoul(rest + 1, NULL, 10) : 1;
    return first - (*count > 0);
}

static size_t count_lines(const struct buf *text)
{
    return edits_count_lines((struct span){buf_text(text), buf_text(text) + text->length});
}

/* Applies the hunks as strictly as `git apply` does. */
static void apply(struct span patch, struct span old, struct buf *new)
{
    autobuf struct buf passed = {0};
    size_t old_left = 0;
    size_t new_left = 0;
    while (patch.start < patch.end) {
        autobuf struct buf line = {0};
        char sign = *patch.start++;
        move_line(&patch, &line);
        if (sign == '@') {
            HOLDS(!old_left && !new_left);
            size_t before = read_range(strchr(buf_text(&line), '-'), &old_left);
            for (size_t at = count_lines(&passed); at < before; at++) {
                HOLDS(old.start < old.end);
                move_line(&(struct span){old.start, old.end}, new);
                move_line(&old, &passed);
            }
            HOLDS(count_lines(&passed) == before);
            HOLDS(count_lines(new) == read_range(strchr(buf_text(&line), '+'), &new_left));
            continue;
        }
        if (patch.start < patch.end && *patch.start == '\\') {
            buf_truncate(&line, line.length - 1);
            patch.start = edits_line_end(patch.start, patch.end);
        }
        HOLDS(sign && strchr(" -+", sign));
        if (sign != '+') {
            size_t length = (size_t)(edits_line_end(old.start, old.end) - old.start);
            HOLDS(old_left-- && fuzz_same(&line, old.start, length));
            move_line(&old, &passed);
        }
        if (sign != '-') {
            HOLDS(new_left--);
            buf_add(new, buf_text(&line), line.length);
        }
    }
    HOLDS(!old_left && !new_left);
    buf_add(new, old.start, (size_t)(old.end - old.start));
}

/* A path, the old content and the new, with a "|" between them. */
static void check_diff(const char *data, size_t size)
{
    const char *first = memchr(data, '|', size);
    const char *second = memrchr(data, '|', size);
    if (first == second)
        return;
    autofree char *path = mem_copy(data, (size_t)(first - data));
    autofree char *quoted = patch_quote("a/", path);
    struct patch patch = {path,
                          {S_IFREG | 0644, {first + 1, second}},
                          {S_IFREG | 0644, {second + 1, data + size}},
                          .with_binary = true};
    autobuf struct buf text = {0};
    struct output out = {collect, &text};
    struct line_counts counts = {0};
    patch_write(&out, &patch, &counts);
    HOLDS(output_flush(&out) == 0 && !strpbrk(quoted, "\n\r\t\033"));

    struct display display = {0};
    fuzz_catch_printing();
    display_print(&display, buf_text(&text), text.length);
    fuzz_check_printing();
    HOLDS(!display.pending.length);
    buf_free(&display.pending);
    if (patch_is_binary(&patch))
        return;

    const char *hunks = strstr(buf_text(&text), "\n@@ ");
    const char *end = buf_text(&text) + text.length;
    autobuf struct buf new = {0};
    apply((struct span){hunks ? hunks + 1 : end, end}, patch.before.content, &new);
    HOLDS(fuzz_same(&new, second + 1, (size_t)(data + size - second - 1)));
    HOLDS(edits_count_lines(patch.before.content) + counts.added ==
          count_lines(&new) + counts.removed);
}

static void check_search(const char *data, size_t size)
{
    static const char *const providers[] = {"brave", "searxng"};
    autojson struct json *reply = NULL;
    json_parse(data, size, &reply, NULL);
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        autobuf struct buf out = {0};
        struct error err = {""};
        HOLDS(search_provider_find(providers[i])->read(reply, &out, &err) == 0 || *err.text);
        HOLDS(fuzz_is_utf8(buf_text(&out), out.length));
    }
    autofree char *complaint = search_provider_complaint(reply);
    HOLDS(!strchr(complaint, '\n'));
    HOLDS(search_provider_wait(data, strchr(data, ' '), strrchr(data, ' ')) >= 0);
}

void fuzz_output(const char *data, size_t size)
{
    static const struct fuzz_choice checks[] = {
        {'t', check_terminal}, {'m', check_modes},  {'c', check_credentials},
        {'d', check_diff},     {'s', check_search}, {0},
    };
    fuzz_choose(checks, data, size);
}
