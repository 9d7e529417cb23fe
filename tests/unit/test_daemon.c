#include <criterion/criterion.h>
#include <string.h>

#include "daemon/config/settings.h"
#include "daemon/run/transcript.h"
#include "daemon/schema/tool.h"
#include "daemon/tools/search_provider.h"
#include "pool/cgroup_root.h"
#include "pool/enforcement.h"

static struct json *parsed(const char *text)
{
    struct json *value = NULL;
    cr_assert_eq(json_parse(text, strlen(text), &value, NULL), 0);
    return value;
}

Test(capture, keeps_the_same_head_and_tail_however_it_arrives)
{
    const char *text = "ab\xC3\xA9 the middle is left out \xC3\xA9yz";
    size_t length = strlen(text);
    for (size_t piece = 1; piece <= length; piece++) {
        struct capture capture = {0};
        for (size_t at = 0; at < length; at += piece)
            capture_add(&capture, 6, text + at, length - at < piece ? length - at : piece);
        autobuf struct buf out = capture_excerpt(&capture, 6).text;
        cr_assert_str_eq(buf_text(&out), "ab\n[... 28 bytes left out ...]\nyz");
        capture_free(&capture);
    }
}

static char *interleaved(struct transcript *transcript)
{
    struct result result;
    result_init(&result);
    transcript_write(transcript, &result);
    char *text = buf_take(&result.interleaved);
    result_free(&result);
    transcript_free(transcript);
    return text;
}

Test(transcript, keeps_the_order_and_whole_characters)
{
    struct transcript transcript = {.cap = 100};
    transcript_add(&transcript, true, "1", 1);
    transcript_add(&transcript, false, "2\xC3", 2);
    transcript_add(&transcript, true, "3", 1);
    transcript_add(&transcript, false, "\xA9", 1);
    transcript_add(&transcript, false, "4", 1);
    autofree char *text = interleaved(&transcript);
    cr_assert_str_eq(text, "12\xC3\xA9"
                           "34");
}

Test(transcript, keeps_an_error_from_the_middle_of_a_flood)
{
    struct transcript transcript = {.cap = 10};
    transcript_add(&transcript, false, "a\nb\nc\nd\n", 8);
    transcript_add(&transcript, true, "E\n", 2);
    transcript_add(&transcript, false, "e\nf\ng\nh\n", 8);
    autofree char *text = interleaved(&transcript);
    cr_assert_str_eq(text, "a\nb\n[... 8 bytes left out ...]\nE\ng\nh\n");
}

Test(transcript, keeps_the_order_at_both_ends_of_a_million_turns)
{
    struct transcript transcript = {.cap = 16};
    for (int turn = 0; turn < 1000000; turn++)
        transcript_add(&transcript, turn % 2, turn % 2 ? "E\n" : "o\n", 2);
    autofree char *text = interleaved(&transcript);
    cr_assert_str_eq(text, "o\nE\no\nE\n[... 999992 bytes left out ...]\n"
                           "[... 999992 bytes left out ...]\no\nE\no\nE\n");
}

Test(settings, every_default_passes_its_own_check)
{
    const struct setting *const tables[] = {settings_of_daemon, settings_of_profile};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        struct settings *settings = settings_new(tables[i]);
        for (const struct setting *row = tables[i]; row->name; row++) {
            autojson struct json *value = parsed(row->fallback);
            struct error err;
            cr_assert_eq(settings_set(settings, row->name, value, "test", &err), 0, "%s", err.text);
            cr_assert(json_equal(settings_get(settings, row->name), value), "%s", row->name);
        }
        settings_free(settings);
    }
}

Test(settings, a_mistake_gets_the_nearest_spelling)
{
    static const char *const cases[][2] = {
        {"{\"limits\":{\"memroy\":1}}", "\"limits.memory\""},
        {"{\"timeout\":1}", "\"limits.timeout\""},
        {"{\"limts\":{}}", "\"limits\""},
        {"{\"output_mode\":\"exakt\"}", "\"exact\""},
        {"{\"limits\":{\"memory\":512}}", "give a unit"},
    };
    struct settings *settings = settings_new(settings_of_profile);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autojson struct json *object = parsed(cases[i][0]);
        struct error err;
        cr_assert_lt(settings_apply(settings, object, "test", &err), 0);
        cr_assert(strstr(err.text, cases[i][1]), "%s", err.text);
    }
    settings_free(settings);
}

Test(settings, each_limit_knows_which_way_is_looser)
{
    static const char *const tight_and_loose[][3] = {
        {"limits.timeout", "1", "2"},
        {"limits.cpu_time", "1", "0"},
        {"limits.inner_calls", "0", "1"},
        {"limits.loopback_only", "true", "false"},
    };
    struct settings *tight = settings_new(settings_of_profile);
    struct settings *loose = settings_new(settings_of_profile);
    for (size_t i = 0; i < COUNT_OF(tight_and_loose); i++) {
        const char *name = tight_and_loose[i][0];
        autojson struct json *less = parsed(tight_and_loose[i][1]);
        autojson struct json *more = parsed(tight_and_loose[i][2]);
        cr_assert_eq(settings_set(tight, name, less, "test", NULL), 0);
        cr_assert_eq(settings_set(loose, name, more, "test", NULL), 0);
        cr_assert(settings_loosen(tight, loose, name), "%s", name);
        cr_assert(!settings_loosen(loose, tight, name), "%s", name);
    }
    settings_free(tight);
    settings_free(loose);
}

Test(settings, every_choice_of_search_provider_exists)
{
    struct settings *settings = settings_new(settings_of_profile);
    autostrv struct strv names = {0};
    strv_split(&names, settings_row(settings, "web_search.provider")->choices, " ");
    STRV_FOREACH (name, &names)
        cr_assert_str_eq(search_provider_find(name)->name, name);
    settings_free(settings);
}

Test(arguments, json_text_is_converted_and_null_is_absent)
{
    autojson struct json *arguments =
        parsed("{\"argv\":\"[\\\"a\\\",2]\",\"timeout\":\"30\",\"cwd\":null,\"x\":null}");
    cr_assert_eq(tool_validate(tool_find("run_command"), arguments, NULL), 0);
    autofree char *text = json_text(arguments);
    cr_assert_str_eq(text, "{\"argv\":[\"a\",\"2\"],\"timeout\":30}");
}

Test(enforcement, names_a_quota_that_cannot_be_held)
{
    struct cgroup_root cgroups = {.version = 2};
    struct enforcement held =
        enforcement_of_host(&(struct pool_env){.cgroups = &cgroups}, &(struct spec){.cpus = 1});
    cr_assert(held.memory && held.pids && !held.cpus);
    cr_assert_str_eq(held.text, "cgroup-v2, no cpu quota");
}
