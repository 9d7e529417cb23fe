#include "daemon/workspace/disk.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "pool/mounts.h"
#include "pool/runtime/claim.h"

#define SELF            "/proc/self/exe"
#define TRASH           "trash"
#define RELEASED_CLAIMS "released-claims"

struct disk_measurement {
    struct child *child;
    int output;
    disk_measured *done;
    void *context;
};

char *disk_path(const struct env *env, const char *name)
{
    autofree char *real = realpath(env->state_folder, NULL);
    return mem_printf("%s/%s", real ? real : env->state_folder, name);
}

static char *describe_folders(const struct strv *storages)
{
    autojson struct json *list = json_new_array();
    STRV_FOREACH (storage, storages) {
        for (const char *const *target = mounts_stored; *target; target++) {
            autofree char *path = mem_printf("%s%s", storage, strrchr(*target, '/'));
            struct json *folder = json_new_object();
            json_set_string(folder, "path", path);
            json_set_string(folder, "target", *target);
            json_append(list, folder);
        }
    }
    return json_text(list);
}

struct disk_usage disk_next_usage(const struct json **sizes)
{
    const struct json *home = json_next(*sizes);
    const struct json *tmp = json_next(home);
    struct disk_usage usage = {json_int(*sizes, 0) + json_int(home, 0), json_int(tmp, 0)};
    *sizes = json_next(tmp);
    return usage;
}

static void on_measured(void *context, int status)
{
    struct disk_measurement *measurement = context;
    autobuf struct buf text = {0};
    lseek(measurement->output, 0, SEEK_SET);
    while (buf_read(&text, measurement->output, 64 * KIB) > 0)
        continue;
    autojson struct json *sizes = NULL;
    json_parse(buf_text(&text), text.length, &sizes, NULL);
    measurement->child = NULL;
    measurement->done(measurement->context, sizes);
    disk_cancel(measurement);
}

struct disk_measurement *disk_measure(const struct env *env, const struct strv *storages,
                                      disk_measured *done, void *context, struct error *err)
{
    autofree char *text = describe_folders(storages);
    autoclose int input = file_in_memory(text, strlen(text));
    struct disk_measurement *measurement = mem_alloc(sizeof *measurement);
    *measurement = (struct disk_measurement){NULL, file_in_memory("", 0), done, context};
    autospawn struct spawn spawn = {
        .fds = {input, measurement->output, STDERR_FILENO}, .fd_count = 3, .death_signal = SIGKILL};
    STRV_ADD(&spawn.argv, SELF, "--measure-helper");
    measurement->child = child_start(env->loop, &spawn, on_measured, measurement, err);
    if (!measurement->child)
        disk_cancel(TAKE(measurement));
    return measurement;
}

void disk_cancel(struct disk_measurement *measurement)
{
    if (!measurement)
        return;
    child_abandon(measurement->child);
    mem_close_at(&measurement->output);
    free(measurement);
}

static void on_emptied(void *context, int status)
{
    if (status)
        log_warning("the state folder's " TRASH " could not be emptied (exit status %d)", status);
}

static void empty_trash(const struct env *env)
{
    autofree char *trash = disk_path(env, TRASH);
    if (rmdir(trash) == 0 || errno == ENOENT)
        return;
    autospawn struct spawn spawn = {
        .fds = {-1, -1, STDERR_FILENO}, .fd_count = 3, .death_signal = SIGKILL};
    STRV_ADD(&spawn.argv, SELF, "--delete-helper", trash);
    struct error err;
    if (!child_start(env->loop, &spawn, on_emptied, NULL, &err))
        log_warning("cannot empty %s: %s", trash, err.text);
}

int disk_discard(const struct env *env, const char *folder)
{
    if (rmdir(folder) == 0 || errno == ENOENT)
        return 0;
    autofree char *trash = disk_path(env, TRASH);
    autobuf struct buf target = {0};
    buf_printf(&target, "%s/", trash);
    text_add_random(&target, 8);
    int result = file_make_folders(trash);
    if (result < 0 || rename(folder, buf_text(&target)) < 0)
        return result < 0 ? result : -errno;
    empty_trash(env);
    return 0;
}

int disk_discard_storage(const struct env *env, const char *folder)
{
    autofree char *released = disk_path(env, RELEASED_CLAIMS);
    if (claim_is_noted(folder)) {
        int result = claim_release(folder, released);
        if (result < 0)
            return result;
        claim_delete_released(&env->pool_env, released);
    }
    return disk_discard(env, folder);
}

void disk_clear_leftovers(const struct env *env)
{
    autofree char *released = disk_path(env, RELEASED_CLAIMS);
    claim_delete_released(&env->pool_env, released);
    empty_trash(env);
}
