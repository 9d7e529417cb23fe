#include "pool/runtime/image.h"

#include <string.h>

#include "pool/runtime/command.h"
#include "proto/json.h"

#define PULL_TIMEOUT 3600.0 /* seconds */
#define VOLUMES_MAX  64

struct image_search {
    const struct pool_env *pool_env;
    const char *program;
    char *name;
    struct command *command;
    bool pulled;
    const struct image_handlers *handlers;
    void *context;
};

static void inspect(struct image_search *search);

static void release(struct image_search *search)
{
    free(search->name);
    free(search);
}

static void fail(struct image_search *search, bool engine_failed, const char *format, ...)
    PRINTF(3, 4);

static void fail(struct image_search *search, bool engine_failed, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *failure = mem_vprintf(format, args);
    va_end(args);
    search->handlers->done(search->context, NULL, failure, engine_failed);
    release(search);
}

static void on_progress(void *context, const char *line)
{
    struct image_search *search = context;
    autofree char *message = mem_printf("Pulling %s%s%s", search->name, *line ? ": " : "", line);
    search->handlers->progress(search->context, message);
}

static void on_pulled(void *context, const struct command_result *result)
{
    struct image_search *search = context;
    if (!result->succeeded) {
        fail(search, false,
             "cannot pull the image %s: %s (check the profile's \"image\", which should include "
             "its registry, and try `%s pull` by hand)",
             search->name, result->error_text, search->program);
        return;
    }
    pool_env_event(search->pool_env, "runtime", "%s pulled %s", search->program, search->name);
    search->pulled = true;
    inspect(search);
}

static void pull(struct image_search *search)
{
    pool_env_event(search->pool_env, "runtime", "%s is pulling %s", search->program, search->name);
    struct command_plan plan = {
        .program = search->program,
        .arguments = COMMAND_WORDS("pull", "--", search->name),
        .timeout = PULL_TIMEOUT,
        .dies_with_daemon = true,
        .progress = on_progress,
        .done = on_pulled,
        .context = search,
    };
    search->command = command_start(search->pool_env->loop, &plan);
    on_progress(search, "");
}

static void deliver(struct image_search *search, const char *description)
{
    autojson struct json *list = NULL;
    json_parse(description, strlen(description), &list, NULL);
    struct image image = {.id = json_get_string(json_first(list), "Id")};
    const struct json *volumes = json_get(json_get(json_first(list), "Config"), "Volumes");
    if (!image.id || json_length(volumes) > VOLUMES_MAX) {
        fail(search, false, "%s describes the image %s without an id, or with over %d volumes",
             search->program, search->name, VOLUMES_MAX);
        return;
    }
    JSON_FOREACH (volume, json_type(volumes) == JSON_OBJECT ? volumes : NULL)
        STRV_ADD(&image.volumes, json_key(volume));
    search->handlers->done(search->context, &image, NULL, false);
    strv_free(&image.volumes);
    release(search);
}

static void on_inspected(void *context, const struct command_result *result)
{
    struct image_search *search = context;
    bool absent = strcasestr(result->error_text, "no such image") ||
                  strcasestr(result->error_text, "image not known");
    if (result->succeeded)
        deliver(search, result->output);
    else if (absent && !search->pulled)
        pull(search);
    else
        fail(search, !absent, "%s cannot find the image %s: %s (check the profile's \"image\")",
             search->program, search->name, result->error_text);
}

static void inspect(struct image_search *search)
{
    struct command_plan plan = {
        .program = search->program,
        .arguments = COMMAND_WORDS("image", "inspect", "--", search->name),
        .done = on_inspected,
        .context = search,
    };
    search->command = command_start(search->pool_env->loop, &plan);
}

struct image_search *image_find(const struct pool_env *pool_env, const char *program,
                                const char *name, const struct image_handlers *handlers,
                                void *context)
{
    struct image_search *search = mem_alloc(sizeof *search);
    *search = (struct image_search){pool_env, program, mem_strdup(name), .handlers = handlers,
                                    .context = context};
    inspect(search);
    return search;
}

void image_cancel(struct image_search *search)
{
    if (!search)
        return;
    command_cancel(search->command);
    release(search);
}
