#include "daemon/call/result.h"

#include <limits.h>

#include "base/base64.h"
#include "base/text.h"
#include "base/utf8.h"

#define NOTICES_MAX     16
#define REPORT_TEXT_MAX (4 * KIB)
#define IMAGES_MAX      8
#define IMAGE_BYTES_MAX (8 * MIB) /* of base64, in one result */

void result_init(struct result *result)
{
    *result = (struct result){.exit_code = -1, .duration = -1, .cpu = -1, .peak_memory = -1};
}

void result_free(struct result *result)
{
    free(result->error);
    free(result->cwd);
    buf_free(&result->out);
    buf_free(&result->err);
    buf_free(&result->interleaved);
    buf_free(&result->exact_out);
    buf_free(&result->exact_err);
    strv_free(&result->notices);
    json_free(result->images);
    json_free(result->payload);
    json_free(result->changed);
    free(result->enforcement);
}

void result_fail(struct result *result, enum status status, const char *format, ...)
{
    if (result->status != STATUS_SUCCESS)
        return;
    va_list args;
    va_start(args, format);
    autofree char *words = mem_vprintf(format, args);
    va_end(args);
    autojson struct json *repaired = json_new_string(words);
    result->status = status;
    mem_replace(&result->error, json_string(repaired));
}

static void take_image(struct result *result, const struct json *data, const char *type)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif", "image/webp"};
    bool known = false;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        known |= text_equal(type, types[i]);
    autobuf struct buf decoded = {0};
    if (!known || json_length(result->images) == IMAGES_MAX ||
        result->image_bytes + json_length(data) > IMAGE_BYTES_MAX ||
        base64_decode(&decoded, json_string(data), json_length(data)) < 0)
        return;

    result->images = result->images ? result->images : json_new_array();
    result->image_bytes += json_length(data);
    struct json *block = json_append(result->images, json_new_object());
    json_set_string(block, "type", "image");
    json_set(block, "data", json_copy(data));
    json_set_string(block, "mimeType", type);
}

static int bounded_length(const struct json *text)
{
    return (int)utf8_floor(json_string(text), json_length(text), REPORT_TEXT_MAX);
}

void result_take_report(struct result *result, const struct json *report)
{
    const struct json *error = json_get(report, "error");
    const struct json *notice = json_get(report, "notice");
    const struct json *cwd = json_get(report, "cwd");
    if (json_string(error))
        result_fail(result, STATUS_ERROR, "%.*s", bounded_length(error), json_string(error));
    if (json_string(notice) && result->notices.count < NOTICES_MAX)
        strv_printf(&result->notices, "%.*s", bounded_length(notice), json_string(notice));
    if (json_is_text(cwd) && json_length(cwd) < PATH_MAX)
        mem_replace(&result->cwd, json_string(cwd));
    if (json_get_string(report, "image"))
        take_image(result, json_get(report, "image"), json_get_string(report, "type"));
}

const char *result_status_name(enum status status)
{
    static const char *const names[] = {"success",          "error",     "timeout",    "denied",
                                        "validation_error", "cancelled", "interrupted"};
    return names[status];
}
