/* What clients send: hellos, MCP in every revision, tools' arguments, approvals and the methods of
 * sandboxctl. The input is a script of stage.h. There is room for one sandbox, so a second session
 * has the first one's workspace parked in an archive, and later restored. */
#include "base/text.h"
#include "tests/fuzz/stage.h"

static bool may_change_profile;

/* Nothing runs before it is on record, and nothing that the policy denies. */
static void to_guest(const struct frame *frame, const struct json *message)
{
    const char *operation = json_get_string(message, "op");
    if (frame->type != FRAME_START || text_is_among(operation, " save restore "))
        return;
    HOLDS(stage_ask_audit("SELECT count(*) FROM runs") > 0);
    size_t length;
    const char *body = frame_body(frame, &length);
    const char *command = json_get_string(message, "command");
    const char *code = text_equal(operation, "python") ? body : command ? command : "";
    HOLDS(may_change_profile ||
          !fuzz_mentions(code, code == body ? length : strlen(code), "forbidden"));
}

static void look_up(struct destination *place)
{
}

static void connect_to(const struct address *address, uint16_t port)
{
}

void fuzz_socket(const char *data, size_t size)
{
    static const struct play play = {
        .config =
            "{\"max_sandboxes\": 1, \"profiles\": {\"default\": {\"warm\": 0,"
            " \"history\": false, \"protect\": [],"
            " \"tools\": [\"run_*\", \"*_file\", \"*_files\", \"kb_*\", \"undo\"],"
            " \"policy\": [{\"tool\": \"run_*\", \"match\": \"forbidden\", \"action\": \"deny\"},"
            "  {\"tool\": \"delete_file\", \"action\": \"ask\"}]}}}",
        .opening = "",
        .to_guest = to_guest,
        .look_up = look_up,
        .connect = connect_to,
    };
    may_change_profile = fuzz_mentions(data, size, "code-mode") || fuzz_mentions(data, size, "dev");
    stage_play(&play, data, size);
}
