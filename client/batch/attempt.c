#include "client/batch/attempt.h"

#include <errno.h>

#include "base/base64.h"
#include "base/text.h"
#include "client/batch/result.h"
#include "proto/hello.h"

static struct json *fail(const struct batch_attempt *attempt, const char *error)
{
    return batch_result_failed(attempt->job->id, "error", error);
}

static struct json *send_call(struct batch_attempt *attempt, const struct json *call)
{
    struct error err;
    autojson struct json *id = json_new_int(1);
    attempt->call = call;
    buf_truncate(&attempt->streams[0], 0);
    buf_truncate(&attempt->streams[1], 0);
    struct json *request = jsonrpc_request(id, "tools/call", json_copy(call));
    return connection_send(&attempt->connection, request, &err) < 0 ? fail(attempt, err.text)
                                                                    : NULL;
}

struct json *batch_attempt_start(struct batch_attempt *attempt, const struct batch_job *job,
                                 const struct json *hello, const char *path)
{
    *attempt =
        (struct batch_attempt){.job = job, .connection = {.fd = -1, .path = mem_strdup(path)}};
    autojson struct json *own_hello = json_copy(hello);
    json_set_string(json_edit(own_hello, "env"), "MCP_BRIDGE_MEMORY", job->memory);
    struct error err;
    if (connection_open(&attempt->connection, own_hello, true, NULL, &err) < 0)
        return fail(attempt, err.text);
    return send_call(attempt, json_first(job->calls));
}

static void add_output(struct batch_attempt *attempt, const struct json *params)
{
    static const char *const keys[] = {"stdout", "stderr"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct json *data = json_get(params, keys[i]);
        if (json_string(data))
            base64_decode(&attempt->streams[i], json_string(data), json_length(data));
    }
}

static struct json *fail_call(const struct batch_attempt *attempt, const char *error)
{
    const char *path = json_get_string(json_get(attempt->call, "arguments"), "path");
    autofree char *words =
        path ? mem_printf("cannot write the file \"%s\": %s", path, error) : mem_strdup(error);
    return fail(attempt, words);
}

static struct json *on_message(struct batch_attempt *attempt, const struct json *message)
{
    if (text_equal(json_get_string(message, "method"), HELLO_OUTPUT))
        add_output(attempt, json_get(message, "params"));
    if (json_get(message, "method"))
        return NULL;
    if (jsonrpc_error_message(message))
        return fail_call(attempt, jsonrpc_error_message(message));

    const struct json *fields = json_get(json_get(message, "result"), "structuredContent");
    if (!json_next(attempt->call))
        return batch_result_new(attempt->job->id, fields, attempt->streams);
    const char *error = json_get_string(fields, "error");
    return error ? fail_call(attempt, error) : send_call(attempt, json_next(attempt->call));
}

struct json *batch_attempt_receive(struct batch_attempt *attempt)
{
    struct lines *lines = &attempt->connection.lines;
    ssize_t count = buf_read(&lines->pending, attempt->connection.fd, 64 * KIB);
    if (count <= 0 && count != -EINTR)
        return fail(attempt, "the connection to the daemon was lost");
    struct json *result = NULL;
    for (struct line line; !result && lines_next(lines, &line);) {
        struct error err;
        autojson struct json *message = NULL;
        result = json_parse(line.text, line.length, &message, &err) < 0
                     ? fail(attempt, err.text)
                     : on_message(attempt, message);
    }
    return result;
}

void batch_attempt_free(struct batch_attempt *attempt)
{
    connection_free(&attempt->connection);
    buf_free(&attempt->streams[0]);
    buf_free(&attempt->streams[1]);
}
