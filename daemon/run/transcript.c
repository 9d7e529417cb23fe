#include "daemon/run/transcript.h"

#include <string.h>

#include "base/utf8.h"

#define TURNS_MAX ((size_t)1 << 17) /* a power of two */

/* When there are too many, turns from the middle are merged, as it is the middle that is cut. */
static void end_turn(struct transcript *transcript)
{
    size_t count = transcript->turn_count;
    uint64_t *ends = transcript->turn_ends;
    if (count == TURNS_MAX) {
        memmove(ends + count / 4, ends + count / 2, count / 2 * sizeof *ends);
        count -= count / 4;
    } else if ((count & (count - 1)) == 0) {
        ends = transcript->turn_ends = mem_resize(ends, count ? 2 * count : 1, sizeof *ends);
    }
    ends[count] = transcript->streams[count % 2].total;
    transcript->turn_count = count + 1;
}

static void keep(struct transcript *transcript, bool is_stderr, const char *data, size_t length)
{
    if (is_stderr != transcript->turn_count % 2)
        end_turn(transcript);
    capture_add(&transcript->streams[is_stderr], transcript->cap, data, length);
}

static void release(struct transcript *transcript, bool is_stderr, enum terminal_release what)
{
    struct terminal *terminal = &transcript->terminals[is_stderr];
    size_t length = terminal_releasable(terminal, what);
    if (!length)
        return;
    keep(transcript, is_stderr, buf_text(&terminal->text), length);
    terminal_consume(terminal, length);
}

static void draw(struct transcript *transcript, bool is_stderr, const char *data, size_t length)
{
    capture_add(&transcript->exact[is_stderr], transcript->cap, data, length);
    release(transcript, !is_stderr, TERMINAL_SETTLED);
    terminal_write(&transcript->terminals[is_stderr], data, length);
    release(transcript, is_stderr, TERMINAL_OLD);
    transcript->stderr_came_last = is_stderr;
}

static uint64_t turn_end(const struct transcript *transcript, size_t turn)
{
    return turn < transcript->turn_count ? transcript->turn_ends[turn]
                                         : transcript->streams[turn % 2].total;
}

/* The output so far may yet be redrawn, so it goes through the terminals too. It is within the cap,
 * so the captures have all of it. */
static void start_terminals(struct transcript *transcript)
{
    struct transcript plain = *transcript;
    *transcript =
        (struct transcript){.cap = plain.cap, .as_terminal = true, .uses_terminals = true};
    for (size_t turn = 0; turn < plain.turn_count + 2; turn++) {
        size_t side = turn % 2;
        size_t start = (size_t)transcript->exact[side].total;
        size_t end = (size_t)turn_end(&plain, turn);
        if (end > start)
            draw(transcript, side, buf_text(&plain.streams[side].head) + start, end - start);
    }
    transcript_free(&plain);
}

void transcript_use_tty(struct transcript *transcript)
{
    transcript->uses_terminals = transcript->terminals[0].is_tty = true;
}

void transcript_add(struct transcript *transcript, bool is_stderr, const char *data, size_t length)
{
    if (transcript->as_terminal && !transcript->uses_terminals &&
        (transcript_length(transcript) + length > transcript->cap ||
         !terminal_is_plain(data, length)))
        start_terminals(transcript);
    if (transcript->uses_terminals)
        draw(transcript, is_stderr, data, length);
    else
        keep(transcript, is_stderr, data, length);
}

static const struct capture *exact_streams(const struct transcript *transcript)
{
    return transcript->uses_terminals ? transcript->exact : transcript->streams;
}

uint64_t transcript_length(const struct transcript *transcript)
{
    return exact_streams(transcript)[0].total + exact_streams(transcript)[1].total;
}

bool transcript_shows(const struct transcript *transcript, const char *text)
{
    for (int i = 0; i < 2; i++) {
        const struct buf *drawn = &transcript->terminals[i].text;
        autobuf struct buf shown = capture_excerpt(&transcript->streams[i], transcript->cap).text;
        buf_add(&shown, buf_text(drawn), drawn->length);
        if (memmem(buf_text(&shown), shown.length, text, strlen(text)))
            return true;
    }
    return false;
}

static void interleave(const struct transcript *transcript, const struct excerpt excerpts[2],
                       struct buf *out)
{
    size_t written[2] = {0};
    for (size_t turn = 0; turn < transcript->turn_count + 2; turn++) {
        size_t side = turn % 2;
        size_t end = excerpt_position(&excerpts[side], turn_end(transcript, turn));
        utf8_add_repaired(out, buf_text(&excerpts[side].text) + written[side], end - written[side]);
        written[side] = end;
    }
}

static void write_exact(const struct transcript *transcript, bool is_stderr, struct buf *out)
{
    const struct capture *exact = exact_streams(transcript);
    bool was_redrawn = transcript->terminals[is_stderr].work > 0;
    if (!was_redrawn && exact[is_stderr].total == transcript->streams[is_stderr].total)
        return;
    struct excerpt excerpt =
        capture_excerpt(&exact[is_stderr], capture_share(transcript->cap, &exact[!is_stderr]));
    utf8_add_repaired(out, buf_text(&excerpt.text), excerpt.text.length);
    buf_free(&excerpt.text);
}

void transcript_write(struct transcript *transcript, struct result *result)
{
    release(transcript, transcript->stderr_came_last, TERMINAL_ALL);
    release(transcript, !transcript->stderr_came_last, TERMINAL_ALL);
    const struct capture *streams = transcript->streams;
    struct buf *texts[] = {&result->out, &result->err};
    struct excerpt excerpts[2];
    for (int i = 0; i < 2; i++) {
        excerpts[i] = capture_excerpt(&streams[i], capture_share(transcript->cap, &streams[!i]));
        utf8_add_repaired(texts[i], buf_text(&excerpts[i].text), excerpts[i].text.length);
    }
    if (streams[0].total && streams[1].total)
        interleave(transcript, excerpts, &result->interleaved);
    buf_free(&excerpts[0].text);
    buf_free(&excerpts[1].text);

    write_exact(transcript, false, &result->exact_out);
    write_exact(transcript, true, &result->exact_err);
    result->out_bytes = exact_streams(transcript)[0].total;
    result->err_bytes = exact_streams(transcript)[1].total;
    if (streams[0].total + streams[1].total > transcript->cap)
        breach_add(&result->breaches,
                   &(struct breach){BREACH_OUTPUT, BREACH_BY_DAEMON, (double)transcript->cap,
                                    (double)transcript_length(transcript), .shared = false});
}

void transcript_restart(struct transcript *transcript)
{
    struct transcript old = *transcript;
    *transcript = (struct transcript){
        .cap = old.cap, .as_terminal = old.as_terminal, .uses_terminals = old.uses_terminals};
    for (int i = 0; i < 2; i++) {
        transcript->terminals[i].is_tty = old.terminals[i].is_tty;
        transcript->terminals[i].state = old.terminals[i].state;
    }
    transcript_free(&old);
}

void transcript_free(struct transcript *transcript)
{
    for (int i = 0; i < 2; i++) {
        capture_free(&transcript->streams[i]);
        capture_free(&transcript->exact[i]);
        buf_free(&transcript->terminals[i].text);
    }
    free(transcript->turn_ends);
}
