#include "daemon/result.h"

#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"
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
    buf_free(&result->out);
    buf_free(&result->err);
    strv_free(&result->notices);
    json_free(result->images);
    json_free(result->payload);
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
    if (json_string(error))
        result_fail(result, STATUS_ERROR, "%.*s", bounded_length(error), json_string(error));
    if (json_string(notice) && result->notices.count < NOTICES_MAX)
        strv_printf(&result->notices, "%.*s", bounded_length(notice), json_string(notice));
    if (json_get_string(report, "image"))
        take_image(result, json_get(report, "image"), json_get_string(report, "type"));
}

const char *result_status_name(enum status status)
{
    static const char *const names[] = {"success",          "error",     "timeout",    "denied",
                                        "validation_error", "cancelled", "interrupted"};
    return names[status];
}

static char *explain(const struct breach *breach)
{
    struct units_text size = units_size(breach->limit > 0 ? (uint64_t)breach->limit : 0);
    struct units_text time = units_duration(breach->limit);
    switch (breach->kind) {
    case BREACH_WALL_TIME:
        return mem_printf("the run was stopped after %s. Do less in one call, or pass a larger "
                          "timeout (up to limits.max_timeout) or raise limits.timeout.",
                          time.text);
    case BREACH_CPU_TIME:
        return mem_printf("the run %s %s of CPU; the limit is %s over all its processes. Split the "
                          "work over several calls, or raise limits.cpu_time.",
                          breach->stopped ? "was stopped after using" : "used",
                          units_duration(breach->observed).text, time.text);
    case BREACH_MEMORY:
        return mem_printf("%s the limit of %s, which files in /workspace and /tmp count towards. "
                          "Work in smaller pieces, or raise limits.memory.",
                          breach->source == BREACH_BY_KERNEL ? "a process was killed at"
                                                             : "the run needed more than",
                          size.text);
    case BREACH_PIDS:
        return mem_printf(
            "the sandbox reached its limit of %.0f processes and threads. Start fewer "
            "at once, or raise limits.pids.",
            breach->limit);
    case BREACH_DISK:
        if (!*breach->detail)
            return mem_printf("a write found no room. /tmp holds %s (limits.tmp), and /workspace "
                              "has limits.workspace. Write less, or raise those.",
                              size.text);
        return mem_printf(
            "%s is full at %s. Delete files or write less, or raise limits.%s.",
            text_equal(breach->detail, "/sandbox") ? "HOME (/sandbox)" : breach->detail, size.text,
            text_equal(breach->detail, "/workspace") ? "workspace" : "tmp");
    case BREACH_OUTPUT:
        return mem_printf(breach->stopped
                              ? "the run was stopped for printing %.0f bytes, past %s. Print less, "
                                "or write to a file in /workspace."
                              : "%.0f bytes were printed, and only the first and last are shown "
                                "(limits.output is %s). Print less, or write to a file in "
                                "/workspace and read it in parts.",
                          breach->observed, size.text);
    default:
        return mem_printf("%s", breach->detail);
    }
}

char *result_explain_breach(const struct breach *breach)
{
    autofree char *words = explain(breach);
    return mem_printf("Limit %s: %s%s", breach_kind_name(breach->kind), words,
                      breach->shared ? " Another call that ran at the same time may be the cause."
                                     : "");
}
