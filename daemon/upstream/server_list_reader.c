#include "daemon/upstream/server_list_reader.h"

struct reader {
    struct json *configured;
    char *config_path;
    bool owner;
    struct json *env;
    char *cwd;
    char *writable;
    struct lineup *lineup;
    lineup_read *done;
};

static void load(void *job)
{
    struct reader *reader = job;
    struct surroundings surroundings = {reader->owner, reader->env, reader->cwd, reader->writable};
    reader->lineup = lineup_load(reader->configured, reader->config_path, &surroundings);
}

static void release(void *job)
{
    struct reader *reader = job;
    json_free(reader->configured);
    free(reader->config_path);
    json_free(reader->env);
    free(reader->cwd);
    free(reader->writable);
    lineup_free(reader->lineup);
    free(reader);
}

static void on_loaded(void *context, void *job)
{
    struct reader *reader = job;
    reader->done(context, TAKE(reader->lineup));
}

struct offload *lineup_reader_start(struct event_base *loop, const struct json *configured,
                                    const char *config_path,
                                    const struct surroundings *surroundings, lineup_read *done,
                                    void *context, struct error *err)
{
    static const struct offload_type type = {.work = load, .free = release};
    struct reader *reader = mem_alloc(sizeof *reader);
    *reader = (struct reader){
        .configured = json_copy(configured),
        .config_path = mem_strdup(config_path),
        .owner = surroundings->owner,
        .env = json_copy(surroundings->env),
        .cwd = mem_strdup(surroundings->cwd),
        .writable = mem_strdup(surroundings->writable),
        .done = done,
    };
    return offload_start(loop, &type, reader, on_loaded, context, err);
}
