#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "daemon/upstream/alias.h"
#include "daemon/upstream/http_headers.h"
#include "db/ranking.h"
#include "proto/sse.h"

Test(alias, is_an_identifier_that_no_other_name_has)
{
    static const char *const cases[][2] = {
        {"get-sum", "get_sum"},
        {"Get Sum", "get_sum_2"},
        {"get_sum_2", "get_sum_2_2"},
        {"get--sum", "get_sum_3"},
        {"3d", "_3d"},
        {"import", "import_"},
        {"caf\xc3\xa9s", "caf_s"},
        {"-", "_"},
    };
    autostrv struct strv taken = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_assert_str_eq(alias_take(&taken, cases[i][0]), cases[i][1]);
}

Test(sse, gives_the_same_events_however_the_stream_is_cut)
{
    static const char stream[] = ": hi\r\nid: 1\r\ndata:\r\n\r\nevent: message\ndata: a\ndata:b\n\n"
                                 "data:  c\n\ndata: unfinished\n";
    for (size_t cut = 0; cut < sizeof stream; cut++) {
        struct sse sse = {.lines.limit = 100};
        autobuf struct buf events = {0};
        const size_t edges[] = {0, cut, strlen(stream)};
        for (size_t i = 0; i < 2; i++) {
            sse_add(&sse, stream + edges[i], edges[i + 1] - edges[i]);
            for (struct line data; sse_next(&sse, &data) > 0;)
                buf_printf(&events, "<%.*s>", (int)data.length, data.text);
        }
        cr_assert_str_eq(buf_text(&events), "<a\nb>< c>");
        sse_free(&sse);
    }
}

Test(sse, resumes_from_the_last_whole_event)
{
    static const char first[] = "id: 1\nretry: 250\ndata:\n\nretry: soon\nid: 2\ndata: lost\ndata";
    static const char second[] = "data: a\n\nid\ndata: b\n\n";
    struct sse sse = {.lines.limit = 100};
    struct line data;
    sse_add(&sse, first, strlen(first));
    cr_assert_eq(sse_next(&sse, &data), 0);
    sse_restart(&sse);
    sse_add(&sse, second, strlen(second));
    cr_assert(sse_next(&sse, &data) == 1 && data.length == 1);
    cr_assert_str_eq(sse.last_id, "1");
    cr_assert_eq(sse.retry, 0.25);
    cr_assert(sse_next(&sse, &data) == 1 && !sse.last_id);
    sse_free(&sse);
}

Test(sse, takes_a_leading_bom_and_any_line_end)
{
    static const char stream[] = "\uFEFFdata: a\rdata: b\r\ndata: c\n\uFEFFdata: no\r\r";
    for (size_t cut = 0; cut <= strlen(stream); cut++) {
        struct sse sse = {.lines.limit = 100};
        struct line data;
        sse_add(&sse, stream, cut);
        sse_add(&sse, stream + cut, strlen(stream) - cut);
        cr_assert_eq(sse_next(&sse, &data), 1);
        cr_assert(data.length == 5 && memcmp(data.text, "a\nb\nc", 5) == 0, "cut at %zu", cut);
        sse_free(&sse);
    }
}

Test(sse, refuses_an_event_that_is_too_large_in_any_number_of_lines)
{
    static const char *const streams[] = {"data: 0123456789abcdef",
                                          "data: 0123\ndata: 4567\ndata: 89ab\n"};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        struct sse sse = {.lines.limit = 12};
        struct line data;
        sse_add(&sse, streams[i], strlen(streams[i]));
        cr_assert_eq(sse_next(&sse, &data), -EMSGSIZE);
        sse_free(&sse);
    }
}

Test(http_headers, takes_only_unique_marks_on_primitive_properties)
{
    static const struct {
        const char *properties;
        bool valid;
    } cases[] = {
        {"'a': {'properties': {'b': {'type': 'integer', 'x-mcp-header': 'B'}}}", true},
        {"'x-mcp-header': {'type': 'string'}", true},
        {"'a': {'type': 'number', 'x-mcp-header': 'A'}", false},
        {"'a': {'type': 'string', 'x-mcp-header': 'A\\r\\nB'}", false},
        {"'a': {'items': {'type': 'string', 'x-mcp-header': 'A'}}", false},
        {"'a': {'type': 'string', 'x-mcp-header': 'A'}, "
         "'b': {'type': 'string', 'x-mcp-header': 'a'}",
         false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree char *text = mem_printf("{'properties': {%s}}", cases[i].properties);
        for (char *quote; (quote = strchr(text, '\''));)
            *quote = '"';
        autojson struct json *schema = NULL;
        cr_assert_eq(json_parse(text, strlen(text), &schema, NULL), 0);
        cr_assert_eq(http_headers_is_valid(schema), cases[i].valid, "%s", text);
    }
}

Test(ranking, quotes_each_telling_word_once)
{
    autofree char *mixed = ranking_expression("How do I \"add\" a-b.c NEAR( add*");
    autofree char *common = ranking_expression("who is");
    cr_assert_str_eq(mixed, "\"add\" OR \"b\" OR \"c\" OR \"near\"");
    cr_assert_str_eq(common, "\"who\" OR \"is\"");
    cr_assert_null(ranking_expression(" \"* "));
}
