#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "proto/json.h"

static int parse(const char *text)
{
    autojson struct json *value = NULL;
    return json_parse(text, strlen(text), &value, NULL);
}

Test(json, comes_back_as_it_was_written)
{
    const char *text = "{\"a\":[0.1,1e400,12345678901234567890,true,false,null],"
                       "\"b\":\"\\u0000\\n\\\"\\\\\\u2028\\u009b\xF0\x9F\x98\x80\",\"\":{}}";
    autojson struct json *value = NULL;
    cr_assert_eq(json_parse(text, strlen(text), &value, NULL), 0);
    autojson struct json *copy = json_copy(value);
    autofree char *written = json_text(copy);
    cr_assert_str_eq(written, text);
    cr_assert(json_equal(value, copy) && !json_is_text(json_get(value, "b")));
}

Test(json, refuses_what_yajl_would_pass)
{
    static const char *const broken[] = {
        "\"\xC0\x80\"",
        "\"\xED\xA0\x80\"",
        "\"\\ud83d\"",
        "\"\\ud83dx\\ude00\"",
        "\"\\ude00\"",
        "{} \"x",
        "{\"a\\u0000b\":1}",
        "",
        "[1,]",
        "1\"",
        "{}\"}",
    };
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        cr_assert_eq(parse(broken[i]), -EBADMSG, "%s", broken[i]);
    cr_assert_eq(parse("[\"\\ud83d\\ude00\", \"\\\\ud83d\"]"), 0);
    cr_assert_eq(parse("{\"a\":1,\"b\":2,\"\\u0061\":3}"), -ENOTUNIQ);
}

Test(json, depth_and_count_are_bounded)
{
    autobuf struct buf text = {0};
    for (int i = 0; i < 2 * JSON_DEPTH_MAX; i++)
        buf_add_char(&text, i < JSON_DEPTH_MAX ? '[' : ']');
    cr_assert_eq(parse(buf_text(&text)), 0);
    autofree char *deeper = mem_printf("[%s]", buf_text(&text));
    cr_assert_eq(parse(deeper), -E2BIG);

    buf_truncate(&text, 1);
    for (int i = 0; i < JSON_VALUES_MAX; i++)
        buf_add_text(&text, "0,");
    buf_add_text(&text, "0]");
    cr_assert_eq(parse(buf_text(&text)), -E2BIG);
}

Test(json, relaxed_takes_comments_and_trailing_commas)
{
    const char *text = "\xEF\xBB\xBF{ // one\r\n\"url\": \"a//b/*,]\", /* two */ \"x\": [1,],\r\n}";
    autojson struct json *value = NULL;
    cr_assert_eq(json_parse_relaxed(text, strlen(text), &value, NULL), 0);
    autofree char *written = json_text(value);
    cr_assert_str_eq(written, "{\"url\":\"a//b/*,]\",\"x\":[1]}");

    struct error err;
    text = "{\n/* a\nb */ \"x\": 1\n\"y\": 2}";
    cr_assert_lt(json_parse_relaxed(text, strlen(text), &value, &err), 0);
    cr_assert(strstr(err.text, "line 4"), "%s", err.text);
}

Test(json, members_can_be_replaced_and_taken)
{
    autojson struct json *object = json_new_object();
    json_set_int(object, "a", 1);
    json_set_int(object, "b", 2);
    json_set_int(object, "a", 3);
    json_free(json_take(object, "a"));
    json_set_string(object, "c", "\xFF");
    autofree char *written = json_text(object);
    cr_assert_str_eq(written, "{\"b\":2,\"c\":\"\xEF\xBF\xBD\"}");
    cr_assert_eq(json_get_int(json_get(object, "none"), "deeper", 7), 7);
}
