/* What an embeddings endpoint answers. After "s" the input is a script of stage.h, for a daemon
 * that has such an endpoint. After "a" it is one answer: a digit for the number of texts, one for
 * the status, and the body. */
#include "daemon/kb/embeddings.h"

#include <math.h>

#include "base/text.h"
#include "tests/fuzz/stage.h"

static bool script_has_key;

/* The text at `index` has the vector of the one item that claims that place. */
static void check_vector(const struct json *data, size_t index, const struct kb_vectors *vectors)
{
    const float *numbers = vectors->numbers + index * vectors->dimensions;
    size_t claims = 0;
    size_t read = 0;
    bool has_direction = false;
    int64_t place = 0;
    JSON_FOREACH (item, data) {
        if (json_get_int(item, "index", place++) != (int64_t)index)
            continue;
        claims++;
        JSON_FOREACH (number, json_get(item, "embedding")) {
            HOLDS(read < vectors->dimensions && json_type(number) == JSON_NUMBER);
            HOLDS(isfinite(numbers[read]) && numbers[read] == (float)json_double(number, 0));
            has_direction |= numbers[read++] != 0;
        }
    }
    HOLDS(claims == 1 && read == vectors->dimensions && has_direction);
}

static void read_answer(const char *data, size_t size)
{
    static const int statuses[] = {200, 400, 401, 404, 429, 500};
    if (size < 2)
        return;
    CLEANUP(embeddings_clear)
    struct embeddings request = {
        .vectors.count = 1 + (size_t)(data[0] - '1') % 4,
        .status = statuses[(size_t)(data[1] - '0') % COUNT_OF(statuses)],
        .key = mem_strdup(STAGE_SECRET),
    };
    buf_add(&request.body, data + 2, size - 2);
    struct error err = {""};
    if (embeddings_read(&request, &err) < 0) {
        HOLDS(*err.text && !strstr(err.text, STAGE_SECRET));
        return;
    }
    autojson struct json *answer = NULL;
    HOLDS(request.status == 200 && json_parse(data + 2, size - 2, &answer, NULL) == 0);
    for (size_t i = 0; i < request.vectors.count; i++)
        check_vector(json_get(answer, "data"), i, &request.vectors);
}

static void to_client(const struct json *message)
{
    autofree char *text = json_text(message);
    HOLDS(script_has_key || !strstr(text, STAGE_SECRET));
}

static void play_script(const char *data, size_t size)
{
    static const struct play play = {
        .config = "{\"embeddings\": {\"url\": \"http://vectors.example\", \"model\": \"m\","
                  "  \"key\": \"" STAGE_SECRET "\"},"
                  " \"profiles\": {\"default\": {\"warm\": 0,"
                  "  \"tools\": [\"kb_write\", \"kb_search\", \"kb_read\", \"kb_delete\"]}}}",
        .opening =
            "m0sandboxd/hello {\"protocol\":1,\"role\":\"session\",\"revision\":\"2025-06-18\"}\n",
        .to_client = to_client,
    };
    script_has_key = fuzz_mentions(data, size, STAGE_SECRET);
    stage_play(&play, data, size);
}

void fuzz_embeddings(const char *data, size_t size)
{
    fuzz_choose((const struct fuzz_choice[]){{'a', read_answer}, {'s', play_script}, {0}}, data,
                size);
}
