#include "client/batch/job.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"

#define MEMORY_MIN (16 * MIB) /* as for limits.memory */

static const struct field {
    const char *name;
    enum json_type type;
    bool may_have_unit; /* it may also be a string, such as "2s" */
} fields[] = {
    {"code", JSON_STRING, false},  {"argv", JSON_ARRAY, false},    {"stdin", JSON_STRING, false},
    {"files", JSON_OBJECT, false}, {"timeout", JSON_NUMBER, true}, {"memory", JSON_NUMBER, true},
};

static int check_member(const struct json *member, struct error *err)
{
    enum json_type type = json_type(member);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (!text_equal(json_key(member), field->name))
            continue;
        if (type == field->type || (field->may_have_unit && type == JSON_STRING))
            return 0;
        return error_set(err, EINVAL, "\"%s\" must be %s, not %s", field->name,
                         json_type_name(field->type), json_type_name(type));
    }
    return error_set(err, EINVAL,
                     "unknown key \"%.100s\"; a job has id, code or argv, stdin, files, timeout "
                     "and memory",
                     json_key(member));
}

static int check(const struct json *object, struct error *err)
{
    JSON_FOREACH (member, object)
        if (check_member(member, err) < 0)
            return -EINVAL;
    JSON_FOREACH (file, json_get(object, "files"))
        if (!json_string(file))
            return error_set(err, EINVAL, "the file \"%.100s\" must be a string, not %s",
                             json_key(file), json_type_name(json_type(file)));
    bool has_code = json_get(object, "code");
    if (has_code == (json_get(object, "argv") != NULL))
        return error_set(err, EINVAL, "give either \"code\" or \"argv\", not %s",
                         has_code ? "both" : "neither");
    if (!has_code && !json_first(json_get(object, "argv")))
        return error_set(err, EINVAL, "\"argv\" is empty, and must name a program");
    return 0;
}

static int read_timeout(const struct json *object, double *timeout, struct error *err)
{
    const char *text = json_scalar(json_get(object, "timeout"));
    if (text && units_parse_duration(text, timeout, err) < 0)
        return error_wrap(err, -EINVAL, "\"timeout\"");
    return text && *timeout <= 0 ? error_set(err, EINVAL, "\"timeout\" must be above 0") : 0;
}

static int read_memory(const struct json *object, char **memory, struct error *err)
{
    const char *text = json_scalar(json_get(object, "memory"));
    uint64_t bytes = 0;
    if (text && units_parse_size(text, &bytes, err) < 0)
        return error_wrap(err, -EINVAL, "\"memory\"");
    if (text && bytes < MEMORY_MIN)
        return error_set(err, EINVAL,
                         "\"memory\" must be at least 16 MiB; give a unit, as in \"512m\"");
    *memory = text ? mem_printf("%" PRIu64, bytes) : NULL;
    return 0;
}

/* Returns the call's arguments, to fill in. */
static struct json *add_call(struct batch_job *job, const char *tool)
{
    struct json *call = json_append(job->calls, json_new_object());
    json_set_string(call, "name", tool);
    return json_set(call, "arguments", json_new_object());
}

static void add_calls(struct batch_job *job, struct json *object, double timeout)
{
    job->calls = json_new_array();
    JSON_FOREACH (file, json_get(object, "files")) {
        struct json *arguments = add_call(job, "write_file");
        json_set_string(arguments, "path", json_key(file));
        json_set(arguments, "content", json_copy(file));
    }
    bool is_python = json_get(object, "code");
    struct json *arguments = add_call(job, is_python ? "run_python" : "run_command");
    json_set(arguments, "code", json_take(object, "code"));
    json_set(arguments, "argv", json_take(object, "argv"));
    json_set(arguments, "stdin", json_take(object, "stdin"));
    if (timeout > 0)
        json_set_double(arguments, "timeout", timeout);
    /* Run as a file, its last value is not echoed. */
    if (is_python)
        json_append(json_set(arguments, "script_argv", json_new_array()),
                    json_new_string("main.py"));
}

int batch_job_parse(struct batch_job *job, const struct line *line, double timeout,
                    struct error *err)
{
    if (line->overflow)
        return error_set(err, EFBIG, "it is longer than the 16 MiB that a job can carry");
    autojson struct json *object = NULL;
    if (json_parse(line->text, line->length, &object, err) < 0)
        return error_wrap(err, -EINVAL, "it is not valid JSON");
    if (json_type(object) != JSON_OBJECT)
        return error_set(err, EINVAL, "a job must be an object, not %s",
                         json_type_name(json_type(object)));
    job->id = json_take(object, "id");
    json_drop_nulls(object);
    if (check(object, err) < 0 || read_timeout(object, &timeout, err) < 0 ||
        read_memory(object, &job->memory, err) < 0)
        return -EINVAL;
    add_calls(job, object, timeout);
    return 0;
}

void batch_job_free(struct batch_job *job)
{
    json_free(job->id);
    free(job->memory);
    json_free(job->calls);
    *job = (struct batch_job){0};
}
