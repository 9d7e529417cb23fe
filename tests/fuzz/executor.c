/* Calls of every kind, from a client's request through the guest's frames to the answer: tools,
 * background processes, resources, copies, shells and forwarded ports. The input is a script of
 * stage.h. Client 0 is an agent, and client 1 is sandboxctl in the same workspace. */
#include "base/text.h"
#include "proto/copy.h"
#include "tests/fuzz/stage.h"

#define OUTPUT_CAP KIB /* limits.output */

static size_t count_bytes(const struct json *stream)
{
    size_t bytes = json_string(stream) ? json_length(stream) : 0;
    JSON_FOREACH (line, stream)
        bytes += json_length(line);
    return bytes;
}

/* A bad byte becomes three, and a line stands for what was left out. */
static void to_client(const struct json *message)
{
    const struct json *result = json_get(json_get(message, "result"), "structuredContent");
    bool is_of_run = json_get(result, "exitCode") || json_get(result, "process");
    HOLDS(!is_of_run ||
          count_bytes(json_get(result, "stdout")) + count_bytes(json_get(result, "stderr")) <=
              4 * OUTPUT_CAP);
}

static void to_guest(const struct frame *frame, const struct json *message)
{
    HOLDS(frame->type == FRAME_START || frame->length <= COPY_PIECE + KIB);
    HOLDS(frame->type != FRAME_START || json_get_string(message, "op"));
}

void fuzz_executor(const char *data, size_t size)
{
    static const struct play play = {
        .config = "{\"profiles\": {\"default\": {\"warm\": 0, \"history\": false, \"protect\": [],"
                  " \"tools\": [\"run_*\", \"*_file\", \"*_files\", \"process\"],"
                  " \"limits\": {\"output\": 1024, \"background\": 2, \"parallel\": 2}}}}",
        .opening =
            "m0sandboxd/hello {\"protocol\":1,\"role\":\"session\",\"revision\":\"2025-06-18\"}\n"
            "m1sandboxd/hello {\"protocol\":1,\"role\":\"session\",\"revision\":\"2025-06-18\","
            "\"join\":1,\"output\":\"streamed\",\"streams_input\":true}\n",
        .to_guest = to_guest,
        .to_client = to_client,
    };
    stage_play(&play, data, size);
}
