#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "base/base64.h"
#include "base/paths.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"

Test(buf, is_a_queue_of_bytes)
{
    autobuf struct buf buf = {0};
    cr_assert_str_empty(buf_text(&buf));
    for (int i = 0; i < 100000; i++) {
        buf_printf(&buf, "%06d", i);
        buf_consume(&buf, i ? 6 : 0);
    }
    cr_assert_str_eq(buf_text(&buf), "099999");
    cr_assert_lt(buf.capacity, KIB);
    buf_add_tail(&buf, "abc", 3, 5);
    cr_assert_str_eq(buf_text(&buf), "99abc");
}

Test(utf8, refuses_what_is_not_a_character)
{
    static const char *const bad[] = {"\xC0\x80",         "\xE0\x80\x80",         "\xED\xA0\x80",
                                      "\xF4\x90\x80\x80", "\xF8\x88\x80\x80\x80", "\x80",
                                      "\xE2\x82"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_assert_eq(utf8_valid_length(bad[i], strlen(bad[i])), 0, "case %zu", i);
    autobuf struct buf out = {0};
    utf8_add_repaired(&out, "a\xFF\xC3\xA9", 4);
    cr_assert_str_eq(buf_text(&out), "a\xEF\xBF\xBD\xC3\xA9");
}

Test(utf8, every_character_comes_back)
{
    autobuf struct buf out = {0};
    size_t wrong = 0;
    for (uint32_t c = 0; c <= 0x10FFFF; c += c == 0xD7FF ? 0x801 : 1) {
        uint32_t back = 0;
        buf_truncate(&out, 0);
        utf8_encode(&out, c);
        wrong += utf8_decode(buf_text(&out), out.length, &back) != out.length || back != c;
    }
    cr_assert_eq(wrong, 0);
}

Test(utf8, documents_are_converted)
{
    autobuf struct buf out = {0};
    utf8_add_document(&out, "\xFF\xFE{\0\x3D\xD8\x00\xDE", 8);
    utf8_add_document(&out, "\0\0\xFE\xFF\0\0\0}", 8);
    utf8_add_document(&out, "\xEF\xBB\xBF!", 4);
    cr_assert_str_eq(buf_text(&out), "{\xF0\x9F\x98\x80}!");
}

Test(utf8, documents_without_a_fitting_mark_stay_as_they_are)
{
    autobuf struct buf out = {0};
    utf8_add_document(&out, "{\0}\0", 4);
    utf8_add_document(&out, "\xFF\xFE{\0}", 5);
    cr_assert_eq(out.length, 9);
    cr_assert_arr_eq(buf_text(&out), "{\0}\0\xFF\xFE{\0}", 9);
}

Test(units, sizes_and_durations)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"4096", 4096},
                 {"512m", 512 * MIB},
                 {"1.5G", 1536 * MIB},
                 {" 64 MiB ", 64 * MIB},
                 {"1\xC2\xA0kB", KIB}};
    static const char *const refused[] = {"",    "m",    "-1",   "1,5G", "0x10",
                                          "inf", "1e99", "5 mm", "1g1"};
    uint64_t bytes;
    double seconds;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        cr_assert(units_parse_size(sizes[i].text, &bytes, NULL) == 0 && bytes == sizes[i].bytes,
                  "%s", sizes[i].text);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        cr_assert_eq(units_parse_size(refused[i], &bytes, NULL), -EINVAL, "%s", refused[i]);
    cr_assert(units_parse_duration("5m", &seconds, NULL) == 0 && seconds == 300);
    cr_assert(units_parse_duration("250ms", &seconds, NULL) == 0 && seconds == 0.25);
    struct units_text size = units_size(1536 * MIB);
    cr_assert_str_eq(size.text, "1.5 GiB");
    struct units_text month = units_duration(30 * 86400 + 0.001);
    cr_assert_str_eq(month.text, "2592000.001s");
}

Test(base64, both_ways)
{
    static const char *const encoded[] = {"", "/w==", "/wA=", "/wBh", "/wBhYg=="};
    for (size_t length = 0; length < COUNT_OF(encoded); length++) {
        autobuf struct buf text = {0};
        autobuf struct buf bytes = {0};
        base64_encode(&text, "\xFF\0ab", length);
        cr_assert_str_eq(buf_text(&text), encoded[length]);
        cr_assert_eq(base64_decode(&bytes, buf_text(&text), text.length), 0);
        cr_assert(bytes.length == length && memcmp(buf_text(&bytes), "\xFF\0ab", length) == 0);
    }
    autobuf struct buf out = {0};
    cr_assert(base64_decode(&out, "/w==AAAA", 8) < 0 && base64_decode(&out, "AAAA!AAA", 8) < 0 &&
              base64_decode(&out, "AAAAA", 5) < 0 && out.length == 0);
}

Test(text, is_made_inert)
{
    autobuf struct buf out = {0};
    const char text[] = "a\x1B[2J\n\xC2\x9B\xFF\xC3\xA9";
    text_add_inert(&out, text, sizeof text - 1, false);
    cr_assert_str_eq(buf_text(&out), "a\\x1b[2J\\n\\x9b\\xff\xC3\xA9");
}

Test(paths, within)
{
    cr_assert(paths_within("/a/b", "/a") && paths_within("/a", "/a") && paths_within("/a", "/"));
    cr_assert(!paths_within("/ab", "/a") && !paths_within("/a", "/a/b"));
}

Test(pattern, matches_as_people_expect)
{
    static const struct {
        const char *source;
        const char *text;
        bool found;
    } cases[] = {
        {"\\d{3}", "ab123", true},   {"\\d", "d", false},          {"^b", "a\nb", false},
        {"^a|^b", "b", true},        {"a$\\s", "a\nb", false},     {"a.b", "a\nb", true},
        {"(?i)RM\\s", "rm\t", true}, {"[\\w\\-]+!", "a-b!", true}, {"[\\]]", "]", true},
        {"[^\\s]x", " x", false},    {"\\bls\\b", "tools", false}, {"(?:a|b).*?c$", "b c", true},
        {"a\\/b\\.", "a/b.", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pattern *pattern = pattern_new(cases[i].source, NULL);
        cr_assert(pattern, "%s", cases[i].source);
        cr_assert_eq(pattern_found(pattern, cases[i].text, strlen(cases[i].text),
                                   &(struct pattern_budget){.seconds = 5}),
                     cases[i].found, "%s", cases[i].source);
        pattern_free(pattern);
    }
    static const char *const refused[] = {"(a)\\1", "a)|(b", "[a", "(?<n>a)", "a\\"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        cr_assert_null(pattern_new(refused[i], NULL), "%s", refused[i]);
}

Test(pattern, replaces_past_a_nul)
{
    struct pattern *pattern = pattern_new("k\\d*|x*", NULL);
    autobuf struct buf text = {0};
    buf_add(&text, "k1 a\0k22", 8);
    cr_assert_eq(pattern_replace(pattern, &text, "#", &(struct pattern_budget){.seconds = 5}), 2);
    cr_assert(text.length == 5 && memcmp(buf_text(&text), "# a\0#", 5) == 0);
    pattern_free(pattern);
}
