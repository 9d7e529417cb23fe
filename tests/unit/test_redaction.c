#include "daemon/config/redaction.h"
#include "tests/unit/support.h"

/* In two parts, so that secret scanners pass over this file. */
#define TOKEN                                                                                      \
    "ghp"                                                                                          \
    "_Zq70123456789abcdef0123456789abcdefX"

/* Checks what is kept of `text` in `most` bytes, and that any difference is reported. */
static void assert_kept(const char *patterns, bool credentials, const char *text, size_t most,
                        const char *expected)
{
    autojson struct json *sources = json_literal(patterns);
    struct redaction *redaction = redaction_new(sources, credentials, NULL);
    cr_assert(redaction);
    autobuf struct buf out = {0};
    bool differs = redaction_add(redaction, &out, text, strlen(text), most);
    cr_assert_str_eq(buf_text(&out), expected);
    cr_assert_eq(differs, strcmp(text, expected) != 0);
    redaction_free(redaction);
}

Test(redaction, credentials_go_unless_that_is_turned_off)
{
    assert_kept("[]", true, "a " TOKEN " b", KIB, "a [redacted] b");
    assert_kept("[]", false, "a " TOKEN " b", KIB, "a " TOKEN " b");
}

Test(redaction, every_match_of_every_pattern_goes)
{
    assert_kept("['id-[0-9]+','blue']", false, "id-1 blue id-23 red", KIB,
                "[redacted] [redacted] [redacted] red");
}

Test(redaction, a_secret_that_straddles_the_cut_goes_whole)
{
    assert_kept("[]", true, "..... " TOKEN, 20, "..... [redacted]");
    assert_kept("['[0-9]{20}']", false, "..... 01234567890123456789", 20, "..... [redacted]");
}

Test(redaction, the_cut_is_never_inside_a_character)
{
    assert_kept("[]", true, "a\xC3\xA9", 2, "a");
}

Test(redaction, a_name_loses_credentials_but_not_matches_of_patterns)
{
    autojson struct json *sources = json_literal("['path']");
    struct redaction *redaction = redaction_new(sources, true, NULL);
    autofree char *name = redaction_of_name(redaction, "path " TOKEN);
    cr_assert_str_eq(name, "path [redacted]");
    redaction_free(redaction);
}

Test(redaction, a_bad_pattern_is_refused)
{
    autojson struct json *sources = json_literal("['good','a(']");
    struct error err;
    cr_assert_null(redaction_new(sources, true, &err));
    assert_contains(err.text, "not a regular expression");
}
