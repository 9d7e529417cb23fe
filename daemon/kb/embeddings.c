#include "daemon/kb/embeddings.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "daemon/net/http.h"

#define ANSWER_MAX     (16 * MIB)
#define DIMENSIONS_MAX 8192

static const char *setting(const struct env *env, const char *name)
{
    return settings_text(env->config->settings, name);
}

char *embeddings_model(const struct env *env)
{
    const char *url = setting(env, "embeddings.url");
    const char *model = setting(env, "embeddings.model");
    return !*url ? NULL : *model ? mem_strdup(model) : text_digest(url);
}

/* People give the server, the base of its API, or the endpoint itself. */
static char *endpoint_of(const char *url)
{
    size_t query = strcspn(url, "?");
    size_t length = query;
    while (url[length - 1] == '/')
        length--;
    autofree char *base = mem_copy(url, length);
    const char *host = strstr(base, "://");
    const char *last = host ? strrchr(host + 3, '/') : NULL;
    if (last && strstr(last, "embed"))
        return mem_strdup(url);
    return mem_printf("%s%s/embeddings%s", base, last ? "" : "/v1", url + query);
}

static void on_data(void *context, const char *data, size_t length)
{
    struct embeddings *request = context;
    buf_add(&request->body, data, length);
    if (request->body.length > ANSWER_MAX) {
        http_cancel(TAKE(request->transfer));
        request->failure = mem_strdup("it sent over 16 MiB");
        request->done(request->context);
    }
}

static void on_done(void *context, const char *failure)
{
    struct embeddings *request = context;
    request->status = http_status(TAKE(request->transfer));
    request->failure = mem_strdup(failure);
    request->done(request->context);
}

bool embeddings_ask(struct embeddings *request, struct env *env, const struct strv *texts,
                    double timeout)
{
    static const struct http_handlers handlers = {.data = on_data, .done = on_done};
    if (!(request->model = embeddings_model(env))) {
        request->failure = mem_strdup("it is not configured any more");
        return false;
    }
    request->key = mem_strdup(setting(env, "embeddings.key"));
    request->vectors = (struct kb_vectors){request->model, .count = texts->count};

    const char *model = setting(env, "embeddings.model");
    autojson struct json *question = json_new_object();
    json_set_string(question, "model", *model ? model : NULL);
    json_set(question, "input", json_new_strings(texts));
    autofree char *body = json_text(question);
    autofree char *url = endpoint_of(setting(env, "embeddings.url"));
    autostrv struct strv headers = {0};
    STRV_ADD(&headers, "Content-Type: application/json");
    if (*request->key)
        strv_printf(&headers, "Authorization: Bearer %s", request->key);

    struct error err;
    struct http_request post = {"POST", url, &headers, body, strlen(body), .timeout = timeout};
    if (!(request->transfer = http_start(env->http, &post, &handlers, request, &err)))
        request->failure = mem_strdup(err.text);
    return request->transfer != NULL;
}

static int refusal(const struct embeddings *request, const struct json *answer, struct error *err)
{
    const struct json *error = json_get(answer, "error");
    const char *words = json_string(error) ? json_string(error) : json_get_string(error, "message");
    int status = request->status;
    bool about_key = status == 401 || status == 403;
    /* Servers quote the key, whole or in part, and agents see this error. */
    if (about_key || (words && *request->key && strstr(words, request->key)))
        words = NULL;
    /* llama.cpp answers 500 to a text that is too long. */
    bool about_texts = status == 400 || status == 413 || status == 422 || status == 500;
    return error_set(err, about_texts ? EMSGSIZE : EREMOTEIO,
                     "the embeddings endpoint answered HTTP %d%s%.200s%s", status,
                     words ? ": " : "", words ? words : "",
                     about_key       ? "; check embeddings.key"
                     : status == 404 ? "; check embeddings.url and embeddings.model"
                                     : "");
}

static bool read_vector(const struct json *list, size_t dimensions, float *numbers)
{
    if (json_type(list) != JSON_ARRAY || json_length(list) != dimensions)
        return false;
    bool has_direction = false;
    JSON_FOREACH (number, list) {
        if (!isfinite(*numbers = (float)json_double(number, NAN)))
            return false;
        has_direction |= *numbers++ != 0;
    }
    return has_direction;
}

/* The items may come in any order. */
static bool read_vectors(const struct json *data, struct kb_vectors *vectors)
{
    size_t dimensions = json_length(json_get(json_first(data), "embedding"));
    if (json_length(data) != vectors->count || !dimensions || dimensions > DIMENSIONS_MAX)
        return false;
    vectors->dimensions = dimensions;
    vectors->numbers = mem_resize(NULL, vectors->count * dimensions, sizeof(float));
    bool seen[KB_VECTORS_BATCH_MAX] = {0};
    int64_t place = 0;
    JSON_FOREACH (item, data) {
        size_t index = (size_t)json_get_int(item, "index", place++);
        if (index >= vectors->count || seen[index] ||
            !read_vector(json_get(item, "embedding"), dimensions,
                         vectors->numbers + index * dimensions))
            return false;
        seen[index] = true;
    }
    return true;
}

int embeddings_read(struct embeddings *request, struct error *err)
{
    if (request->failure)
        return error_set(err, ECOMM, "the embeddings endpoint gave no answer: %s",
                         request->failure);
    autojson struct json *answer = NULL;
    json_parse(buf_text(&request->body), request->body.length, &answer, NULL);
    if (request->status != 200)
        return refusal(request, answer, err);
    if (!read_vectors(json_get(answer, "data"), &request->vectors))
        return error_set(
            err, EMSGSIZE,
            "the embeddings endpoint did not answer with a vector for each text; check "
            "that embeddings.url is an OpenAI-compatible one");
    return 0;
}

void embeddings_clear(struct embeddings *request)
{
    http_cancel(request->transfer);
    free(request->vectors.numbers);
    free(request->model);
    free(request->key);
    free(request->failure);
    buf_free(&request->body);
    *request = (struct embeddings){request->done, request->context};
}
