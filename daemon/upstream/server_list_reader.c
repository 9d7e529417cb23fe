#include "daemon/upstream/server_list_reader.h"

struct reader {
    struct json *configured;
    char *config_path;
    bool owner;
    struct json *env;
    char *cwd;
    char *writable;
    struct server_list *server_list;
    server_list_read *done;
};

static void load(void *job)
{
    struct reader *reader = job;
    struct client_env client_env = {reader->owner, reader->env, reader->cwd, reader->writable};
    reader->server_list = server_list_load(reader->configured, reader->config_path, &client_env);
}

static void release(void *job)
{
    struct reader *reader = job;
    json_free(reader->configured);
    free(reader->config_path);
    json_free(reader->env);
    free(reader->cwd);
    free(reader->writable);
    server_list_free(reader->server_list);
    free(reader);
}

static void on_loaded(void *context, void *job)
{
    struct reader *reader = job;
    reader->done(context, TAKE(reader->server_list));
}

struct offload *server_list_reader_start(struct event_base *loop, const struct json *configured,
                                         const char *config_path,
                                         const struct client_env *client_env,
                                         server_list_read *done, void *context, struct error *err)
{
    static const struct offload_type type = {.work = load, .free = release};
    struct reader *reader = mem_alloc(sizeof *reader);
    *reader = (struct reader){
        .configured = json_copy(configured),
        .config_path = mem_strdup(config_path),
        .owner = client_env->owner,
        .env = json_copy(client_env->env),
        .cwd = mem_strdup(client_env->cwd),
        .writable = mem_strdup(client_env->writable),
        .done = done,
    };
    return offload_start(loop, &type, reader, on_loaded, context, err);
}
