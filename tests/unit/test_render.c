#include "daemon/mcp/render.h"
#include "tests/unit/support.h"

static struct result result_of(const char *out, const char *err)
{
    struct result result;
    result_init(&result);
    buf_add_text(&result.out, out);
    buf_add_text(&result.err, err);
    return result;
}

/* Renders the result of a run_python call, and frees it. */
static struct json *render(struct result result, const char *mode, enum render_style style)
{
    struct profile profile = {.settings = settings_new(settings_of_profile)};
    autojson struct json *value = json_new_string(mode);
    cr_assert_eq(settings_set(profile.settings, "output_mode", value, "test", NULL), 0);
    struct call call = {.profile = &profile, .tool = tool_find("run_python"), .result = result};
    struct json *reply = render_result(&call, style);
    settings_free(profile.settings);
    result_free(&call.result);
    return reply;
}

static const char *text_of(const struct json *reply)
{
    return json_get_string(json_first(json_get(reply, "content")), "text");
}

static const struct json *fields_of(const struct json *reply)
{
    return json_get(reply, "structuredContent");
}

Test(render, empty_fields_are_left_out)
{
    autojson struct json *reply = render(result_of("", ""), "exact", RENDER_FOR_AGENT);
    assert_json(fields_of(reply), "{'status':'success'}");
}

Test(render, stderr_alone_is_not_a_failure)
{
    autojson struct json *reply = render(result_of("a\n", "b\n"), "exact", RENDER_FOR_AGENT);
    assert_json(fields_of(reply), "{'status':'success','stdout':['a'],'stderr':['b']}");
    cr_assert_str_eq(text_of(reply), "a\nb\n");
    cr_assert(!json_true(json_get(reply, "isError")));
}

Test(render, only_compact_mode_drops_blank_lines)
{
    const char *sparse = "a\n\n()\n  b \n\n";
    autojson struct json *exact = render(result_of(sparse, ""), "exact", RENDER_FOR_AGENT);
    cr_assert_str_eq(text_of(exact), sparse);
    assert_json(json_get(fields_of(exact), "stdout"), "['a','','()','  b ','']");
    autojson struct json *compact = render(result_of(sparse, ""), "compact", RENDER_FOR_AGENT);
    cr_assert_str_eq(text_of(compact), "a\n  b ");
    assert_json(json_get(fields_of(compact), "stdout"), "['a','  b ']");
}

Test(render, statuses_of_the_audit_alone_are_errors_to_a_client)
{
    for (enum status status = STATUS_CANCELLED; status <= STATUS_INTERRUPTED; status++) {
        struct result result = result_of("a", "");
        result_fail(&result, status, "why");
        autojson struct json *reply = render(result, "exact", RENDER_FOR_AGENT);
        assert_json(fields_of(reply), "{'status':'error','stdout':['a'],'error':'why'}");
        cr_assert_str_eq(text_of(reply), "a\nwhy");
        cr_assert(json_true(json_get(reply, "isError")));
    }
}

Test(render, streamed_output_is_not_repeated)
{
    autojson struct json *reply = render(result_of("a\n", "b\n"), "exact", RENDER_STREAMED);
    assert_json(fields_of(reply), "{'status':'success'}");
    cr_assert_str_empty(text_of(reply));
}

Test(render, an_agent_gets_images_without_the_structured_form)
{
    autojson struct json *report = json_literal("{'image':'AAAA','type':'image/png'}");
    for (enum render_style style = RENDER_FOR_AGENT; style <= RENDER_STRUCTURED; style++) {
        struct result result = result_of("", "");
        result_take_report(&result, report);
        autojson struct json *reply = render(result, "exact", style);
        assert_json(json_next(json_first(json_get(reply, "content"))),
                    "{'type':'image','data':'AAAA','mimeType':'image/png'}");
        cr_assert_eq(fields_of(reply) != NULL, style == RENDER_STRUCTURED);
    }
}
