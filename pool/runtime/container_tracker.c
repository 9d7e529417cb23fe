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

struct roster {
    const struct site *site;
    const struct roster_verbs *verbs;
    struct strv client;
    struct strv labels;
    char *folder;
    struct json *live;  /* an object, for its keys */
    struct strv doomed; /* waiting for the removal under way to end */
    bool removing;
    bool listing;
    bool needs_sweep;
    void (*settled)(void *context);
    void *context;
};

static void remove_doomed(struct roster *roster);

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

struct roster *roster_new(const struct site *site, const char *name, const struct strv *client,
                          const struct roster_verbs *verbs, void (*settled)(void *context),
                          void *context)
{
    autofree char *folder_name = mem_printf("%s-in-use", name);
    autofree char *host = host_digest();
    struct roster *roster = mem_alloc(sizeof *roster);
    *roster = (struct roster){
        .site = site,
        .verbs = verbs,
        .folder = paths_in_state(folder_name),
        .live = json_new_object(),
        .settled = settled,
        .context = context,
    };
    strv_extend(&roster->client, client);
    roster_add_label(roster, "sandboxd.daemon", site->instance);
    roster_add_label(roster, "sandboxd.host", host);
    roster->needs_sweep = file_exists(roster->folder);
    return roster;
}

void roster_recall(const char *prefix, void (*found)(void *context, const struct strv *client),
                   void *context)
{
    autofree char *state = paths_state_folder();
    DIR *folder = opendir(state);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        autofree char *path = mem_printf("%s/%s/" CLIENT_FILE, state, entry->d_name);
        autobuf struct buf note = {0};
        autostrv struct strv client = {0};
        if (text_after(entry->d_name, prefix) && file_read(path, 64 * KIB, &note) == 0)
            strv_split(&client, buf_text(&note), "\n");
        if (client.count)
            found(context, &client);
    }
    if (folder)
        closedir(folder);
}

void roster_free(struct roster *roster)
{
    if (!roster->needs_sweep) {
        autofree char *dropping = mem_printf("%s/oom", roster->folder);
        autofree char *note = mem_printf("%s/" CLIENT_FILE, roster->folder);
        unlink(dropping);
        unlink(note);
        rmdir(roster->folder);
    }
    strv_free(&roster->client);
    strv_free(&roster->labels);
    json_free(roster->live);
    free(roster->folder);
    free(roster);
}

bool roster_needs_sweep(const struct roster *roster)
{
    return roster->needs_sweep;
}

bool roster_is_busy(const struct roster *roster)
{
    return roster->removing || roster->listing;
}

void roster_add_label(struct roster *roster, const char *name, const char *value)
{
    strv_printf(&roster->labels, "%s=%s", name, value);
}

const struct strv *roster_labels(const struct roster *roster)
{
    return &roster->labels;
}

static int make_folder(const struct roster *roster)
{
    autofree char *path = mem_printf("%s/" CLIENT_FILE, roster->folder);
    autofree char *words = strv_join(&roster->client, "\n");
    int result = file_make_folders(roster->folder);
    if (result < 0)
        return result;
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : file_write_all(fd, words, strlen(words));
}

/* After an OOM kill, Podman 4 drops a file named "oom" in the folder where it was started. */
const char *roster_add(struct roster *roster, const char *name, struct error *err)
{
    if ((errno = -make_folder(roster))) {
        error_errno(err, "cannot make %s", roster->folder);
        return NULL;
    }
    json_set_bool(roster->live, name, true);
    return roster->folder;
}

static void run(struct roster *roster, const struct strv *arguments,
                void (*done)(void *context, const struct command_result *result))
{
    autostrv struct strv words = {0};
    strv_extend(&words, &roster->client);
    strv_extend(&words, arguments);
    command_start(roster->site->loop, &(struct command_plan){roster->client.items[0],
                                                             (const char *const *)words.items + 1,
                                                             .timeout = roster->verbs->timeout,
                                                             .done = done, .context = roster});
}

static void carry_on(struct roster *roster)
{
    remove_doomed(roster);
    if (!roster_is_busy(roster))
        roster->settled(roster->context);
}

static void on_removed(void *context, const struct command_result *result)
{
    struct roster *roster = context;
    roster->removing = false;
    /* Often it lost a race with the container's own removal. A sweep will tell. */
    if (!result->succeeded) {
        log_debug("removing %s failed: %s", roster->verbs->things, result->complaint);
        roster->needs_sweep = true;
    }
    carry_on(roster);
}

static void remove_doomed(struct roster *roster)
{
    if (roster->removing || !roster->doomed.count)
        return;
    autostrv struct strv arguments = {0};
    struct strv later = {0};
    strv_add_all(&arguments, roster->verbs->removal);
    STRV_FOREACH (name, &roster->doomed)
        STRV_ADD(arguments.count < REMOVALS_AT_ONCE ? &arguments : &later, name);
    strv_free(&roster->doomed);
    roster->doomed = later;
    roster->removing = true;
    run(roster, &arguments, on_removed);
}

void roster_remove(struct roster *roster, const char *name, bool gone)
{
    json_free(json_take(roster->live, name));
    if (!gone)
        STRV_ADD(&roster->doomed, name);
    remove_doomed(roster);
}

static void on_listed(void *context, const struct command_result *result)
{
    struct roster *roster = context;
    roster->listing = false;
    roster->needs_sweep |= !result->succeeded;
    autostrv struct strv names = {0};
    strv_split(&names, result->succeeded ? result->output : "", "\n");
    /* Labels can be inherited, by way of an image committed from one of our containers. */
    autofree char *prefix = site_name_prefix(roster->site);
    size_t before = roster->doomed.count;
    STRV_FOREACH (name, &names)
        if (text_after(name, prefix) && !json_get(roster->live, name))
            STRV_ADD(&roster->doomed, name);
    if (roster->doomed.count > before)
        site_event(roster->site, "runtime", "sweeping %zu leftover %s %s",
                   roster->doomed.count - before, roster->client.items[0], roster->verbs->things);
    carry_on(roster);
}

void roster_sweep(struct roster *roster)
{
    if (roster->listing)
        return;
    autostrv struct strv arguments = {0};
    roster->verbs->add_listing(&arguments, &roster->labels);
    roster->listing = true;
    roster->needs_sweep = false;
    run(roster, &arguments, on_listed);
}
