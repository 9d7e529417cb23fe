#include <string.h>

#include "daemon/run/transcript.h"
#include "tests/unit/support.h"

static struct result shown(struct transcript *transcript)
{
    struct result result;
    result_init(&result);
    transcript_write(transcript, &result);
    transcript_free(transcript);
    return result;
}

Test(terminal, shows_the_last_state_however_the_bytes_are_split)
{
    static const char *const cases[][2] = {
        {"a\n\tb\r\nc", "a\n\tb\r\nc"},
        {"1%\r50%\r100%\ndone\n", "100%\ndone\n"},
        {"\r1%\r2%\r\n", "2%\n"},
        {"working\rok", "okrking"},
        {"working\r\033[Kok", "ok"},
        {"working\033[2K\033[1Gok", "ok"},
        {"\033[1;31mred\033[0m\033(B\033[?25l", "red"},
        {"\033]8;;http://a\033\\link\033]8;;\a.", "link."},
        {"1\r\t2\r\n3\r\t4\r\n", "1       2\n3       4\n"},
        {"a\tb\rXY", "XY      b"},
        {"a\t1\rb\t2", "b       2"},
        {"a\tb\r\033[2C\033[K", "a "},
        {"a\t\033[1m\033[Kb\033[m\033[K\tc\n", "a\tb\tc\n"},
        {"50%\r\033[Ka\tb\n", "a\tb\n"},
        {"|\b/\b-", "-"},
        {"ab|\r██", "██|"},
        {"██|\rab", "ab|"},
        {"a 1\nb 1\n\033[2Aa 2\nb 2\nend", "a 2\nb 2\nend"},
        {"a\nb\nc\033[2F\033[Jd", "d"},
        {"a\033[2Cb\033[9A", "a  b"},
        {"\033]no end\nnext", "\nnext"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t length = strlen(cases[i][0]);
        for (size_t step = 1; step <= length; step++) {
            struct transcript transcript = {.cap = 100, .as_terminal = true};
            for (size_t at = 0; at < length; at += step)
                transcript_add(&transcript, false, cases[i][0] + at,
                               length - at < step ? length - at : step);
            struct result result = shown(&transcript);
            cr_assert_str_eq(buf_text(&result.out), cases[i][1], "case %zu by %zu", i, step);
            result_free(&result);
        }
    }
}

Test(terminal, plain_output_is_kept_once_and_can_still_be_redrawn)
{
    struct transcript transcript = {.cap = 100, .as_terminal = true};
    transcript_add(&transcript, true, "a\n", 2);
    transcript_add(&transcript, false, "b\n", 2);
    transcript_add(&transcript, true, "c\n1%", 4);
    cr_assert_eq(transcript.exact[1].total + transcript.terminals[1].text.length, 0);
    transcript_add(&transcript, true, "\r2%", 3);
    struct result result = shown(&transcript);
    cr_assert_str_eq(buf_text(&result.interleaved), "a\nb\nc\n2%");
    cr_assert_str_eq(buf_text(&result.exact_err), "a\nc\n1%\r2%");
    result_free(&result);
}

Test(terminal, a_bar_on_stderr_neither_fills_the_cap_nor_splits_stdout)
{
    struct transcript transcript = {.cap = 100, .as_terminal = true};
    transcript_add(&transcript, false, "first\n", 6);
    for (int i = 0; i < 3000; i++)
        transcript_add(&transcript, true, "\r 5%", 4);
    transcript_add(&transcript, false, "answer\n", 7);
    transcript_add(&transcript, true, "\r99%\n", 5);
    cr_assert_eq(transcript_length(&transcript), 12018);
    struct result result = shown(&transcript);
    cr_assert_str_eq(buf_text(&result.interleaved), "first\nanswer\n99%\n");
    cr_assert_eq(result.breaches.count, 0);
    result_free(&result);
}
