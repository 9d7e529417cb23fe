#include "client/batch/result.h"

#include "base/base64.h"
#include "base/text.h"
#include "base/utf8.h"

static struct json *copy_or_null(const struct json *value)
{
    return value ? json_copy(value) : json_new_null();
}

/* A JSON string cannot hold bytes that are not UTF-8, so such a stream also comes as base64. */
static void add_stream(struct json *result, const char *key, const struct buf *stream)
{
    json_set(result, key, json_new_bytes(buf_text(stream), stream->length));
    if (utf8_valid_length(buf_text(stream), stream->length) == stream->length)
        return;
    autofree char *exact_key = mem_printf("%sBase64", key);
    autobuf struct buf encoded = {0};
    base64_encode(&encoded, buf_text(stream), stream->length);
    json_set_string(result, exact_key, buf_text(&encoded));
}

struct json *batch_result_new(const struct json *id, const struct json *fields,
                              const struct buf streams[2])
{
    static const char *const numbers[] = {"durationMs", "cpuMs", "peakMemory", "run"};
    static const char *const optional[] = {"error", "notices"};
    const struct json *breaches = json_get(fields, "breaches");
    struct json *result = json_new_object();
    json_set(result, "id", copy_or_null(id));
    json_set(result, "status", copy_or_null(json_get(fields, "status")));
    add_stream(result, "stdout", &streams[0]);
    add_stream(result, "stderr", &streams[1]);
    json_set(result, "exitCode", copy_or_null(json_get(fields, "exitCode")));
    if (text_equal(json_get_string(fields, "status"), "success"))
        json_set_int(result, "exitCode", 0);
    json_set(result, "breaches", breaches ? json_copy(breaches) : json_new_array());
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        json_set(result, numbers[i], copy_or_null(json_get(fields, numbers[i])));
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (json_get(fields, optional[i]))
            json_set(result, optional[i], json_copy(json_get(fields, optional[i])));
    return result;
}

struct json *batch_result_failed(const struct json *id, const char *status, const char *error)
{
    autojson struct json *fields = json_new_object();
    json_set_string(fields, "status", status);
    json_set_string(fields, "error", error);
    return batch_result_new(id, fields, (struct buf[2]){{0}, {0}});
}

bool batch_result_ran(const struct json *result)
{
    return json_get_int(result, "durationMs", -1) >= 0;
}
