/* Inner calls, from the code's request to the upstream server's answer, over HTTP or from a sandbox
 * of the server's own. The input is a script of stage.h, which starts while code is running that
 * may use the servers "web" and "boxed". */
#include <errno.h>

#include "base/text.h"
#include "tests/fuzz/stage.h"

static size_t unanswered;

static void from_guest(const struct frame *frame)
{
    unanswered += frame->type == FRAME_REQUEST;
}

static void to_guest(const struct frame *frame, const struct json *message)
{
    if (frame->type != FRAME_ANSWER)
        return;
    size_t length;
    const char *body = frame_body(frame, &length);
    autojson struct json *value = NULL;
    HOLDS(unanswered-- > 0);
    if (!json_get(message, "id")) /* a piece of a file */
        return;
    HOLDS(json_get(message, "error") ? length == 0
                                     : json_parse(body, length, &value, NULL) != -EBADMSG);
}

/* No tool that is switched off or denied is called, and no header is smuggled in. */
static void to_web(const struct buf *received)
{
    const char *end = strstr(buf_text(received), "\r\n\r\n");
    autojson struct json *request = NULL;
    if (!end)
        return;
    for (const char *at = buf_text(received); at < end; at++)
        HOLDS((*at == '\r') == (at[1] == '\n'));
    json_parse(end, strlen(end), &request, NULL);
    const char *tool = json_get_string(json_get(request, "params"), "name");
    HOLDS(!text_equal(tool, "off") && !text_equal(tool, "denied"));
}

void fuzz_inner(const char *data, size_t size)
{
    static const struct play play = {
        .config = "{\"mcpServers\": {"
                  "  \"web\": {\"url\": \"http://web.example/mcp\", \"disabledTools\": [\"off\"],"
                  "   \"headers\": {\"Authorization\": \"Bearer ${TOKEN}\"}},"
                  "  \"boxed\": {\"command\": \"server\", \"sandbox\": \"boxes\"},"
                  "  \"local\": {\"command\": \"/nonexistent\"}},"
                  " \"profiles\": {\"boxes\": {\"warm\": 0, \"history\": false, \"protect\": []},"
                  "  \"default\": {\"warm\": 0, \"saved_tools\": true,"
                  "   \"tools\": [\"run_python\", \"web_search\"],"
                  "   \"web_search\": {\"url\": \"http://search.example\"},"
                  "   \"policy\": [{\"tool\": \"*/denied\", \"action\": \"deny\"},"
                  "    {\"tool\": \"*/asked\", \"action\": \"ask\"}],"
                  "   \"limits\": {\"inner_calls\": 6, \"inner_parallel\": 3}}}}",
        .opening =
            "m0sandboxd/hello {\"protocol\":1,\"role\":\"session\",\"revision\":\"2025-06-18\","
            "\"capabilities\":{\"elicitation\":{}}}\n"
            "t0run_python {\"code\":\"1\",\"servers\":[\"web\",\"boxed\"]}\n",
        .from_guest = from_guest,
        .to_guest = to_guest,
        .to_web = to_web,
    };
    unanswered = 0;
    stage_play(&play, data, size);
}
