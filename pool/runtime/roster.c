#include "pool/runtime/roster.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "pool/runtime/command.h"
#include "proto/json.h"

#define REMOVALS_AT_ONCE 256

struct roster {
    const struct site *site;
    const char *program;
    char *labels[2];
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
static char *host_label(void)
{
    char name[256] = {0};
    autobuf struct buf identity = {0};
    gethostname(name, sizeof name - 1);
    buf_printf(&identity, "sandboxd %s ", name);
    file_read("/etc/machine-id", KIB, &identity);
    autofree char *digest = text_digest(buf_text(&identity));
    return mem_printf("sandboxd.host=%s", digest);
}

struct roster *roster_new(const struct site *site, const char *program,
                          void (*settled)(void *context), void *context)
{
    autofree char *folder_name = mem_printf("%s-in-use", program);
    struct roster *roster = mem_alloc(sizeof *roster);
    *roster = (struct roster){
        .site = site,
        .program = program,
        .labels = {mem_printf("sandboxd.daemon=%s", site->instance), host_label()},
        .folder = paths_in_state(folder_name),
        .live = json_new_object(),
        .settled = settled,
        .context = context,
    };
    roster->needs_sweep = file_exists(roster->folder);
    return roster;
}

void roster_free(struct roster *roster)
{
    if (!roster->needs_sweep) {
        autofree char *dropping = mem_printf("%s/oom", roster->folder);
        unlink(dropping);
        rmdir(roster->folder);
    }
    for (size_t i = 0; i < COUNT_OF(roster->labels); i++)
        free(roster->labels[i]);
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

void roster_labels(const struct roster *roster, struct strv *argv)
{
    for (size_t i = 0; i < COUNT_OF(roster->labels); i++)
        strv_printf(argv, "--label=%s", roster->labels[i]);
}

/* After an OOM kill, Podman 4 drops a file named "oom" in the folder where it was started. */
const char *roster_add(struct roster *roster, const char *name, struct error *err)
{
    if ((errno = -file_make_folders(roster->folder))) {
        error_errno(err, "cannot make %s", roster->folder);
        return NULL;
    }
    json_set_bool(roster->live, name, true);
    return roster->folder;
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
        log_debug("%s rm failed: %s", roster->program, result->complaint);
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
    STRV_ADD(&arguments, "rm", "--force", "--volumes", "--");
    STRV_FOREACH (name, &roster->doomed)
        STRV_ADD(arguments.count < REMOVALS_AT_ONCE ? &arguments : &later, name);
    strv_free(&roster->doomed);
    roster->doomed = later;
    roster->removing = true;
    command_start(roster->site->loop,
                  &(struct command_plan){roster->program, (const char *const *)arguments.items,
                                         .done = on_removed, .context = roster});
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
    autofree char *prefix = mem_printf("sandboxd-%.8s-", roster->site->instance);
    size_t before = roster->doomed.count;
    STRV_FOREACH (name, &names)
        if (text_after(name, prefix) && !json_get(roster->live, name))
            STRV_ADD(&roster->doomed, name);
    if (roster->doomed.count > before)
        site_event(roster->site, "runtime", "sweeping %zu leftover %s containers",
                   roster->doomed.count - before, roster->program);
    carry_on(roster);
}

void roster_sweep(struct roster *roster)
{
    if (roster->listing)
        return;
    autostrv struct strv arguments = {0};
    STRV_ADD(&arguments, "ps", "--all", "--format={{.Names}}");
    for (size_t i = 0; i < COUNT_OF(roster->labels); i++)
        strv_printf(&arguments, "--filter=label=%s", roster->labels[i]);
    roster->listing = true;
    roster->needs_sweep = false;
    command_start(roster->site->loop,
                  &(struct command_plan){roster->program, (const char *const *)arguments.items,
                                         .done = on_listed, .context = roster});
}
