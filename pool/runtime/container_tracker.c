#include "pool/runtime/container_tracker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "pool/runtime/command.h"
#include "proto/json.h"

#define REMOVALS_AT_ONCE 256
#define CLIENT_FILE      "client" /* in the folder, with a word on each line */

struct container_tracker {
    const struct pool_env *pool_env;
    const struct tracker_commands *commands;
    struct strv client;
    struct strv labels;
    char *folder;
    struct json *live;     /* an object, for its keys */
    struct strv to_remove; /* waiting for the removal under way to end */
    bool removing;
    bool listing;
    bool needs_sweep;
    void (*settled)(void *context);
    void *context;
};

static void remove_next_batch(struct container_tracker *tracker);

/* Daemons on two hosts can have one instance name, and share a remote engine. */
static char *host_digest(void)
{
    char name[256] = {0};
    autobuf struct buf identity = {0};
    gethostname(name, sizeof name - 1);
    buf_printf(&identity, "sandboxd %s ", name);
    file_read("/etc/machine-id", KIB, &identity);
    return text_digest(buf_text(&identity));
}

struct container_tracker *tracker_new(const struct pool_env *pool_env, const char *name,
                                      const struct strv *client,
                                      const struct tracker_commands *commands,
                                      void (*settled)(void *context), void *context)
{
    autofree char *folder_name = mem_printf("%s-in-use", name);
    autofree char *host = host_digest();
    struct container_tracker *tracker = mem_alloc(sizeof *tracker);
    *tracker = (struct container_tracker){
        .pool_env = pool_env,
        .commands = commands,
        .folder = paths_in_state(folder_name),
        .live = json_new_object(),
        .settled = settled,
        .context = context,
    };
    strv_extend(&tracker->client, client);
    tracker_add_label(tracker, "sandboxd.daemon", pool_env->instance);
    tracker_add_label(tracker, "sandboxd.host", host);
    tracker->needs_sweep = file_exists(tracker->folder);
    return tracker;
}

void tracker_find_unswept(const char *prefix,
                          void (*found)(void *context, const struct strv *client), void *context)
{
    autofree char *state = paths_state_folder();
    DIR *folder = opendir(state);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        autofree char *path = mem_printf("%s/%s/" CLIENT_FILE, state, entry->d_name);
        autobuf struct buf client_file = {0};
        autostrv struct strv client = {0};
        if (text_after(entry->d_name, prefix) && file_read(path, 64 * KIB, &client_file) == 0)
            strv_split(&client, buf_text(&client_file), "\n");
        if (client.count)
            found(context, &client);
    }
    if (folder)
        closedir(folder);
}

void tracker_free(struct container_tracker *tracker)
{
    if (!tracker->needs_sweep) {
        autofree char *oom_file = mem_printf("%s/oom", tracker->folder);
        autofree char *client_file = mem_printf("%s/" CLIENT_FILE, tracker->folder);
        unlink(oom_file);
        unlink(client_file);
        rmdir(tracker->folder);
    }
    strv_free(&tracker->client);
    strv_free(&tracker->labels);
    json_free(tracker->live);
    free(tracker->folder);
    free(tracker);
}

bool tracker_needs_sweep(const struct container_tracker *tracker)
{
    return tracker->needs_sweep;
}

bool tracker_is_busy(const struct container_tracker *tracker)
{
    return tracker->removing || tracker->listing;
}

void tracker_add_label(struct container_tracker *tracker, const char *name, const char *value)
{
    strv_printf(&tracker->labels, "%s=%s", name, value);
}

const struct strv *tracker_labels(const struct container_tracker *tracker)
{
    return &tracker->labels;
}

static int make_folder(const struct container_tracker *tracker)
{
    autofree char *path = mem_printf("%s/" CLIENT_FILE, tracker->folder);
    autofree char *words = strv_join(&tracker->client, "\n");
    int result = file_make_folders(tracker->folder);
    if (result < 0)
        return result;
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : file_write_all(fd, words, strlen(words));
}

/* After an OOM kill, Podman 4 drops a file named "oom" in the folder where it was started. */
const char *tracker_add(struct container_tracker *tracker, const char *name, struct error *err)
{
    if ((errno = -make_folder(tracker))) {
        error_errno(err, "cannot make %s", tracker->folder);
        return NULL;
    }
    json_set_bool(tracker->live, name, true);
    return tracker->folder;
}

static void run(struct container_tracker *tracker, const struct strv *arguments,
                void (*done)(void *context, const struct command_result *result))
{
    autostrv struct strv words = {0};
    strv_extend(&words, &tracker->client);
    strv_extend(&words, arguments);
    struct command_plan plan = {
        .program = tracker->client.items[0],
        .arguments = (const char *const *)words.items + 1,
        .timeout = tracker->commands->timeout,
        .done = done,
        .context = tracker,
    };
    command_start(tracker->pool_env->loop, &plan);
}

static void on_command_ended(struct container_tracker *tracker)
{
    remove_next_batch(tracker);
    if (!tracker_is_busy(tracker))
        tracker->settled(tracker->context);
}

static void on_removed(void *context, const struct command_result *result)
{
    struct container_tracker *tracker = context;
    tracker->removing = false;
    /* Often the container was already removing itself. The next sweep finds any that remain. */
    if (!result->succeeded) {
        log_debug("removing %s failed: %s", tracker->commands->noun, result->error_text);
        tracker->needs_sweep = true;
    }
    on_command_ended(tracker);
}

static void remove_next_batch(struct container_tracker *tracker)
{
    if (tracker->removing || !tracker->to_remove.count)
        return;
    autostrv struct strv arguments = {0};
    struct strv later = {0};
    strv_add_all(&arguments, tracker->commands->removal);
    STRV_FOREACH (name, &tracker->to_remove)
        STRV_ADD(arguments.count < REMOVALS_AT_ONCE ? &arguments : &later, name);
    strv_free(&tracker->to_remove);
    tracker->to_remove = later;
    tracker->removing = true;
    run(tracker, &arguments, on_removed);
}

void tracker_remove(struct container_tracker *tracker, const char *name, bool gone)
{
    json_free(json_take(tracker->live, name));
    if (!gone)
        STRV_ADD(&tracker->to_remove, name);
    remove_next_batch(tracker);
}

static void on_listed(void *context, const struct command_result *result)
{
    struct container_tracker *tracker = context;
    tracker->listing = false;
    tracker->needs_sweep |= !result->succeeded;
    autostrv struct strv names = {0};
    strv_split(&names, result->succeeded ? result->output : "", "\n");
    /* Labels can be inherited, by way of an image committed from one of our containers. */
    autofree char *prefix = pool_env_name_prefix(tracker->pool_env);
    size_t before = tracker->to_remove.count;
    STRV_FOREACH (name, &names)
        if (text_after(name, prefix) && !json_get(tracker->live, name))
            STRV_ADD(&tracker->to_remove, name);
    if (tracker->to_remove.count > before)
        pool_env_event(tracker->pool_env, "runtime", "sweeping %zu leftover %s %s",
                       tracker->to_remove.count - before, tracker->client.items[0],
                       tracker->commands->noun);
    on_command_ended(tracker);
}

void tracker_sweep(struct container_tracker *tracker)
{
    if (tracker->listing)
        return;
    autostrv struct strv arguments = {0};
    tracker->commands->add_listing(&arguments, &tracker->labels);
    tracker->listing = true;
    tracker->needs_sweep = false;
    run(tracker, &arguments, on_listed);
}
