#include "daemon/socket/control_workspaces.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/net/grants.h"
#include "daemon/workspace/disk.h"
#include "daemon/workspace/lifecycle.h"
#include "pool/guest.h"
#include "pool/runtime/claim.h"

struct workspace_listing {
    const struct registry *registry;
    struct kept_list kept;
    struct disk_measurement *measurement;
    workspaces_listed *done;
    void *context;
};

static struct workspace *find_open(const struct registry *registry, const struct kept *kept)
{
    return registry_find(registry, kept->uid, kept->profile, kept->name);
}

static bool has_only_background(const struct workspace *workspace)
{
    return workspace->queue.long_lived_count && !workspace_is_in_use(workspace);
}

static const char *state_of(const struct registry *registry, const struct kept *kept)
{
    const struct workspace *workspace = find_open(registry, kept);
    if (kept_check(kept, NULL) < 0)
        return "missing";
    if (workspace && has_only_background(workspace))
        return "background";
    if (workspace && !TAILQ_EMPTY(&workspace->members))
        return "in use";
    if (!config_profile(registry->env->config, kept->profile, &(struct identity){.uid = geteuid()},
                        NULL))
        return "no profile";
    return workspace && workspace->lease ? "running" : "stopped";
}

static struct json *describe(const struct registry *registry, const struct kept *kept)
{
    char last_use[32];
    struct tm utc;
    strftime(last_use, sizeof last_use, "%FT%TZ", gmtime_r(&kept->last_use, &utc));
    autofree char *path = mem_printf("%s" GUEST_WORKSPACE, kept->folder);
    autofree char *claim = claim_name(kept->folder);
    struct json *row = json_new_object();
    json_set_string(row, "name", kept->name);
    json_set_string(row, "profile", kept->profile);
    json_set_int(row, "uid", kept->uid);
    json_set(row, "size", claim ? json_new_null() : json_new_int(kept->size));
    json_set_string(row, "last_use", last_use);
    json_set_string(row, "state", state_of(registry, kept));
    json_set_string(row, claim ? "claim" : "path", claim ? claim : path);
    return row;
}

static void on_measured(void *context, const struct json *sizes)
{
    struct workspace_listing *listing = context;
    listing->measurement = NULL;
    if (!sizes) {
        listing->done(listing->context, NULL, "the workspaces could not be measured");
        return;
    }
    autojson struct json *rows = json_new_array();
    const struct json *size = json_first(sizes);
    LIST_EACH (struct kept, kept, &listing->kept) {
        kept->size = disk_next_usage(&size).files;
        json_append(rows, describe(listing->registry, kept));
    }
    listing->done(listing->context, rows, NULL);
}

struct workspace_listing *control_workspaces_list(const struct registry *registry, int64_t uid,
                                                  workspaces_listed *done, void *context,
                                                  struct error *err)
{
    struct workspace_listing *listing = mem_alloc(sizeof *listing);
    *listing = (struct workspace_listing){.registry = registry, .done = done, .context = context};
    kept_load_all(registry->env, uid, &listing->kept);
    autostrv struct strv folders = {0};
    LIST_EACH (struct kept, kept, &listing->kept)
        STRV_ADD(&folders, kept->folder);
    listing->measurement = disk_measure(registry->env, &folders, on_measured, listing, err);
    if (!listing->measurement)
        control_workspaces_free(TAKE(listing));
    return listing;
}

void control_workspaces_free(struct workspace_listing *listing)
{
    if (!listing)
        return;
    disk_cancel(listing->measurement);
    kept_free_all(&listing->kept);
    free(listing);
}

static const struct kept *choose(const struct kept_list *list, const char *name,
                                 const char *profile, struct error *err)
{
    const struct kept *found = NULL;
    autostrv struct strv profiles = {0};
    LIST_EACH (struct kept, kept, list) {
        if (text_equal(kept->name, name) && (!profile || text_equal(kept->profile, profile))) {
            STRV_ADD(&profiles, kept->profile);
            found = kept;
        }
    }
    if (profiles.count == 1)
        return found;
    autofree char *choices = strv_join(&profiles, ", ");
    if (found)
        error_set(err, EINVAL, "several profiles have a workspace \"%s\" (%s); give --profile",
                  name, choices);
    else
        error_set(err, ENOENT,
                  "there is no kept workspace \"%.100s\"%s; `sandboxctl workspace list` shows them",
                  name ? name : "", profile ? " in that profile" : "");
    return NULL;
}

static int stop(struct registry *registry, const struct kept *kept, uid_t by, struct error *err)
{
    struct workspace *workspace = find_open(registry, kept);
    if (!workspace || !workspace->lease)
        return 0;
    autofree char *reason = mem_printf("uid %u stopped it with sandboxctl", by);
    if (queue_is_empty(&workspace->queue))
        lifecycle_stop(workspace->lifecycle, reason);
    else
        sandbox_abort(workspace_sandbox(workspace), reason);
    env_event(registry->env, "workspace", 0, 0, "uid %u stopped %s", by, kept->folder);
    return 0;
}

static int check_unused(struct registry *registry, const struct kept *kept, uid_t by,
                        struct error *err)
{
    const struct workspace *workspace = find_open(registry, kept);
    if (!workspace || TAILQ_EMPTY(&workspace->members))
        return 0;
    if (has_only_background(workspace))
        return error_set(
            err, EBUSY,
            "the workspace \"%s\" is in use by background processes, which `sandboxctl ps` lists; "
            "`sandboxctl workspace stop` ends them",
            kept->name);
    return error_set(err, EBUSY,
                     "the workspace \"%s\" is in use; close its clients first, which `sandboxctl "
                     "sessions` lists",
                     kept->name);
}

static int delete_unused(struct registry *registry, const struct kept *kept, uid_t by,
                         struct error *err)
{
    if (check_unused(registry, kept, by, err) < 0)
        return -EBUSY;
    int result = registry_delete(registry, kept, err);
    if (result < 0)
        return result;
    env_event(registry->env, "workspace", 0, 0, "uid %u deleted %s", by, kept->folder);
    grants_forget(registry->env->state_folder, kept->uid,
                  &(struct grant){.profile = kept->profile, .workspace = kept->name}, NULL);
    return 0;
}

static int check_path(struct registry *registry, const struct kept *kept, uid_t by,
                      struct error *err)
{
    autofree char *claim = claim_name(kept->folder);
    if (claim)
        return error_set(err, EXDEV,
                         "its files are in the volume claim %s, and not on this host; `sandboxctl "
                         "cp` copies them",
                         claim);
    return kept_check(kept, err);
}

static int find(struct registry *registry, const struct kept *kept, uid_t by, struct error *err)
{
    return 0;
}

static const struct {
    const char *name;
    int (*run)(struct registry *registry, const struct kept *kept, uid_t by, struct error *err);
} actions[] = {
    {"find", find},
    {"path", check_path},
    {"stop", stop},
    {"check-unused", check_unused},
    {"delete", delete_unused},
};

struct json *control_workspaces_act(struct registry *registry, uid_t uid, uid_t by,
                                    const struct json *params, struct error *err)
{
    struct kept_list list;
    kept_load_all(registry->env, uid, &list);
    error_set(err, ENOSYS, "this daemon cannot do that to a workspace");
    const struct kept *kept =
        choose(&list, json_get_string(params, "name"), json_get_string(params, "profile"), err);
    struct json *row = NULL;
    for (size_t i = 0; kept && i < COUNT_OF(actions); i++)
        if (text_equal(json_get_string(params, "action"), actions[i].name) &&
            actions[i].run(registry, kept, by, err) == 0)
            row = describe(registry, kept);
    kept_free_all(&list);
    return row;
}
