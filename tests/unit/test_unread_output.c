/* A background process's output, which is read in pieces. */
#include <string.h>

#include "base/utf8.h"
#include "daemon/run/transcript.h"
#include "tests/unit/support.h"

static void add(struct transcript *transcript, bool is_stderr, const char *text)
{
    transcript_add(transcript, is_stderr, text, strlen(text));
}

/* Appends the unread stdout to `out`. Returns whether some was left out. */
static bool take(struct transcript *transcript, struct buf *out)
{
    struct result result;
    result_init(&result);
    transcript_write(transcript, &result);
    transcript_restart(transcript);
    buf_add_text(out, buf_text(&result.out));
    bool was_cut = result.breaches.count > 0;
    result_free(&result);
    return was_cut;
}

Test(unread_output, a_read_may_fall_anywhere_in_an_escape_sequence)
{
    const char *text = "a\033[1;31mb\033]0;title\ac\033(Bd";
    for (size_t at = 0; at <= strlen(text); at++) {
        struct transcript transcript = {.cap = 100, .as_terminal = true};
        autobuf struct buf out = {0};
        transcript_add(&transcript, false, text, at);
        take(&transcript, &out);
        add(&transcript, false, text + at);
        take(&transcript, &out);
        cr_assert_str_eq(buf_text(&out), "abcd", "read at %zu", at);
        transcript_free(&transcript);
    }
}

Test(unread_output, a_terminal_is_still_one_after_a_read)
{
    struct transcript transcript = {.cap = 100, .as_terminal = true};
    autobuf struct buf out = {0};
    transcript_use_tty(&transcript);
    for (int i = 0; i < 2; i++) {
        add(&transcript, false, "a\a\r\n");
        take(&transcript, &out);
    }
    cr_assert_str_eq(buf_text(&out), "a\na\n");
    transcript_free(&transcript);
}

Test(unread_output, each_read_has_the_whole_cap_and_shows_only_what_it_keeps)
{
    struct transcript transcript = {.cap = 100, .as_terminal = true};
    autobuf struct buf out = {0};
    for (int round = 0; round < 2; round++) {
        for (int line = 0; line <= 20000; line++) {
            autofree char *text = mem_printf("<%d>\n", line);
            add(&transcript, false, text);
        }
        cr_assert(transcript_shows(&transcript, "<0>"));
        cr_assert_not(transcript_shows(&transcript, "<1000>"));
        cr_assert(transcript_shows(&transcript, "<20000>"));
        cr_assert(take(&transcript, &out));
        cr_assert_eq(transcript_length(&transcript), 0);
        add(&transcript, false, "little");
        cr_assert_not(take(&transcript, &out));
    }
    transcript_free(&transcript);
}

Test(unread_output, shows_the_text_as_it_is_drawn_on_either_stream)
{
    struct transcript transcript = {.cap = 100, .as_terminal = true};
    autobuf struct buf out = {0};
    cr_assert_not(transcript_shows(&transcript, "Re"));
    add(&transcript, false, "Re");
    cr_assert(transcript_shows(&transcript, "Re"));
    add(&transcript, true, "wait\r\033[Kwarning");
    add(&transcript, false, "\033[1mady");
    cr_assert(transcript_shows(&transcript, "Ready"));
    cr_assert(transcript_shows(&transcript, "warning"));
    cr_assert_not(transcript_shows(&transcript, "wait"));
    cr_assert_not(transcript_shows(&transcript, "Readywarning"));
    take(&transcript, &out);
    cr_assert_not(transcript_shows(&transcript, "Ready"));
    cr_assert_not(transcript_shows(&transcript, "warning"));
    transcript_free(&transcript);
}

Test(unread_output, only_the_first_bytes_of_a_character_are_held_back)
{
    const char *text = "aé€😀b";
    static const size_t whole[] = {0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10, 11};
    for (size_t length = 0; length < COUNT_OF(whole); length++)
        cr_assert_eq(utf8_without_cut_character(text, length), whole[length], "of %zu", length);

    static const char *const broken[] = {"\x80", "\x80\x80\x80\x80\x80", "\xC3\xA9\xA9", "\xE2z"};
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        cr_assert_eq(utf8_without_cut_character(broken[i], strlen(broken[i])), strlen(broken[i]));
}
