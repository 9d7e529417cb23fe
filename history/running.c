#include "history/running.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "folder/beneath.h"

struct running {
    char *path;
    int fd;
    struct json *state;
};

/* A NUL ends the text, which saves truncating the file. */
static bool write_state(int fd, const struct json *state)
{
    autofree char *text = json_text(state);
    size_t size = strlen(text) + 1;
    errno = ENOSPC;
    return pwrite(fd, text, size, 0) == (ssize_t)size;
}

static int save(const struct running *running, struct error *err)
{
    return write_state(running->fd, running->state)
               ? 0
               : error_errno(err, "cannot write %s", running->path);
}

static struct json *new_state(const struct json *hide)
{
    struct json *state = json_new_object();
    json_set(state, "hide", hide ? json_copy(hide) : json_new_array());
    json_set(state, "runs", json_new_array());
    json_set(state, "background", json_new_array());
    return state;
}

struct running *running_open(const char *store_path, const struct json *hide, struct error *err)
{
    autofree char *folder = mem_printf("%s/running", store_path);
    file_make_folders(folder);
    struct running *running = mem_alloc(sizeof *running);
    running->path = mem_printf("%s/XXXXXX", folder);
    running->fd = mkostemp(running->path, O_CLOEXEC);
    running->state = new_state(hide);
    if (running->fd >= 0 && flock(running->fd, LOCK_EX) == 0)
        return running;
    error_errno(err, "cannot create a file in %s", folder);
    running_close(running);
    return NULL;
}

void running_close(struct running *running)
{
    if (!running)
        return;
    if (running->fd >= 0 && !running_count(running))
        unlink(running->path);
    mem_close_at(&running->fd);
    json_free(running->state);
    free(running->path);
    free(running);
}

static void remove_from(struct running *running, const char *list, int64_t run)
{
    struct json *others = json_new_array();
    JSON_FOREACH (item, json_get(running->state, list))
        if (run && json_int(item, 0) != run)
            json_append(others, json_copy(item));
    json_set(running->state, list, others);
}

int running_add(struct running *running, int64_t run, bool is_background, int64_t start,
                struct error *err)
{
    json_set_int(running->state, "start", start);
    remove_from(running, "runs", run); /* it may be moving to the background */
    json_append(json_edit(running->state, "runs"), json_new_int(run));
    if (is_background)
        json_append(json_edit(running->state, "background"), json_new_int(run));
    return save(running, err);
}

int running_remove(struct running *running, int64_t run, struct error *err)
{
    remove_from(running, "runs", run);
    remove_from(running, "background", run);
    return save(running, err);
}

size_t running_count(const struct running *running)
{
    return json_length(json_get(running->state, "runs"));
}

int running_fd(const struct running *running)
{
    return running->fd;
}

bool running_write_only_run(int fd, int64_t run, int64_t start)
{
    autojson struct json *state = new_state(NULL);
    json_set_int(state, "start", start);
    if (run)
        json_append(json_edit(state, "runs"), json_new_int(run));
    return write_state(fd, state);
}

/* What the daemon writes is short. A text that does not fit is this process's own. */
void running_reload(struct running *running)
{
    char text[256] = "";
    struct json *state = NULL;
    if (pread(running->fd, text, sizeof text - 1, 0) <= 0 ||
        json_parse(text, strlen(text), &state, NULL) < 0)
        return;
    json_free(running->state);
    running->state = state;
}

static bool is_sound(const struct json *state)
{
    JSON_FOREACH (glob, json_get(state, "hide"))
        if (!json_string(glob))
            return false;
    return json_type(state) == JSON_OBJECT && !json_get(state, "abandoned");
}

static struct json *read_process(const char *path)
{
    autobuf struct buf text = {0};
    autojson struct json *state = NULL;
    if (file_read(path, MIB, &text) == 0)
        json_parse(buf_text(&text), strlen(buf_text(&text)), &state, NULL);
    struct json *process = is_sound(state) ? TAKE(state) : json_new_object();
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (flock(fd, LOCK_SH | LOCK_NB) == 0)
        json_set_string(process, "abandoned", path);
    return process;
}

struct json *running_list(const char *store_path)
{
    autofree char *folder = mem_printf("%s/running", store_path);
    struct json *list = json_new_array();
    DIR *listing = opendir(folder);
    if (!listing)
        return list;
    for (const struct dirent *entry; (entry = beneath_next(listing));) {
        autofree char *path = beneath_join(folder, entry->d_name);
        json_append(list, read_process(path));
    }
    closedir(listing);
    return list;
}

bool running_is_background(const struct json *process, int64_t run)
{
    JSON_FOREACH (item, json_get(process, "background"))
        if (json_int(item, 0) == run)
            return true;
    return false;
}

int64_t running_latest_start(const struct json *list)
{
    int64_t latest = 0;
    JSON_FOREACH (process, list)
        if (json_length(json_get(process, "runs")) && json_get_int(process, "start", 0) > latest)
            latest = json_get_int(process, "start", 0);
    return latest;
}

void running_clear_abandoned(const struct json *list)
{
    JSON_FOREACH (process, list)
        if (json_get_string(process, "abandoned"))
            unlink(json_get_string(process, "abandoned"));
}
