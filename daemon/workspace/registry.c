#include "daemon/workspace/registry.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/workspace/scheduler.h"
#include "daemon/workspace/storage.h"
#include "daemon/workspace/storage_disk.h"
#include "pool/runtime.h"
#include "pool/toolchains_user.h"

#define EXPIRY_INTERVAL 3600.0 /* seconds, at most */
/* The part of history.max_age that counts as lately. It is small, since a look renews a history. */
#define LATELY 0.1

/* The first that matches is used. The last is the default. */
static const struct storage_type *const storage_types[] = {
    &storage_disk,
    &storage_host_folder,
    &storage_memory,
};

static struct storage *open_storage(struct workspace *workspace)
{
    size_t i = 0;
    while (i < COUNT_OF(storage_types) - 1 && !storage_types[i]->matches(workspace))
        i++;
    return storage_types[i]->open(workspace);
}

static void close_if_unused(void *context)
{
    struct workspace *workspace = context;
    if (TAILQ_EMPTY(&workspace->members) && !workspace->lease)
        registry_close(workspace);
}

/* Takes over `folder` and `kept`. */
static struct workspace *assemble(struct registry *registry, struct profile *profile, int64_t id,
                                  char *folder, struct kept *kept)
{
    struct workspace *workspace = mem_alloc(sizeof *workspace);
    *workspace = (struct workspace){
        .all = &registry->all,
        .history_cache = &registry->history_cache,
        .env = registry->env,
        .id = id,
        .profile = profile_ref(profile),
        .kept = kept,
        .unused = timer_new(registry->env->loop, close_if_unused, workspace),
    };
    workspace->folder = folder;
    TAILQ_INIT(&workspace->members);
    queue_init(&workspace->queue);
    workspace->storage = open_storage(workspace);
    workspace->scheduler = scheduler_new(workspace);
    workspace->lifecycle =
        lifecycle_new(workspace, registry->pool, &registry->all, &scheduler_handlers);
    TAILQ_INSERT_TAIL(&registry->all, workspace, link);
    return workspace;
}

struct workspace *registry_open_throwaway(struct registry *registry, struct profile *profile,
                                          int64_t id, const char *token)
{
    char *folder = profile->spec->disk ? storage_disk_folder(registry->env, token) : NULL;
    return assemble(registry, profile, id, folder, NULL);
}

struct workspace *registry_find(const struct registry *registry, uid_t uid, const char *profile,
                                const char *name)
{
    LIST_EACH (struct workspace, workspace, &registry->all) {
        const struct kept *kept = workspace->kept;
        if (kept && kept->uid == uid && text_equal(kept->name, name) &&
            text_equal(kept->profile, profile))
            return workspace;
    }
    return NULL;
}

/* What the user typed to get this member of a spec. */
static const char *option_name(const char *member)
{
    if (text_after(member, "workspace_"))
        return "--workspace";
    return text_is_among(member, " mounts session_mounts ") ? "--mount" : member;
}

static void warn_of_toolchains(const struct json *held, const struct json *wanted,
                               struct strv *warnings)
{
    autostrv struct strv names = {0};
    JSON_FOREACH (variable, held)
        if (!text_equal(json_string(variable), json_get_string(wanted, json_key(variable))))
            STRV_ADD(&names, json_key(variable));
    JSON_FOREACH (variable, wanted)
        if (!json_get(held, json_key(variable)))
            STRV_ADD(&names, json_key(variable));
    autofree char *list = strv_join(&names, ", ");
    strv_printf(warnings,
                "the sandbox keeps the toolchains of another session, which has a different %s",
                list);
}

/* A sandbox has one set of mounts and limits. A session may share one with tighter limits, or with
 * the toolchains of another of its user's environments. */
static int check_sharing(const struct profile *held, const struct profile *wanted,
                         struct strv *warnings, struct error *err)
{
    const struct json *const sides[] = {held->spec->settings, wanted->spec->settings};
    const char *conflict = held->spec->runtime == wanted->spec->runtime ? NULL : "runtime";
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        JSON_FOREACH (setting, sides[i]) {
            const char *name = json_key(setting);
            const struct json *other = json_get(sides[!i], name);
            if (other && json_equal(setting, other))
                continue;
            if (other && text_equal(name, TOOLCHAINS_USER)) {
                if (i == 0)
                    warn_of_toolchains(setting, other, warnings);
            } else if (!text_after(name, "limits.") ||
                       settings_loosen(wanted->settings, held->settings, name)) {
                conflict = option_name(name);
            } else if (i == 0) {
                strv_printf(warnings, "%s stays lower: another session shares the sandbox", name);
            }
        }
    }
    if (!conflict)
        return 0;
    return error_set(err, EBUSY,
                     "another session or a background process is using the kept workspace \"%s\" "
                     "with a different %s, and they would share one sandbox; use the same, end the "
                     "other, or give --keep another name",
                     wanted->kept, conflict);
}

static struct workspace *load_kept(struct registry *registry, struct profile *profile, uid_t uid,
                                   bool must_exist, struct error *err)
{
    struct kept *kept = kept_load(registry->env, uid, profile->name, profile->kept);
    int result = must_exist && !kept->last_use
                     ? error_set(err, ENOENT,
                                 "there is no kept workspace \"%s\" in the profile \"%s\"; "
                                 "`sandboxctl workspace list` names those that there are",
                                 kept->name, kept->profile)
                     : kept_open(registry->env, kept, err);
    if (result < 0) {
        kept_free(kept);
        return NULL;
    }
    struct workspace *workspace = assemble(registry, profile, 0, mem_strdup(kept->folder), kept);
    if (kept->has_contexts)
        workspace_notice(workspace, WORKSPACE_RESTARTED);
    workspace_record_contexts(workspace);
    timer_start(workspace->unused, 0); /* in case nobody joins it */
    return workspace;
}

struct workspace *registry_open_kept(struct registry *registry, struct profile *profile, uid_t uid,
                                     const struct client_hello *hello, struct strv *warnings,
                                     struct error *err)
{
    struct workspace *workspace = registry_find(registry, uid, profile->name, profile->kept);
    if (!workspace)
        return load_kept(registry, profile, uid, hello->must_exist, err);
    if (kept_check(workspace->kept, err) < 0)
        return NULL;
    if (workspace_is_in_use(workspace) ||
        (workspace->queue.long_lived_count && !workspace->profile_is_stale))
        return check_sharing(workspace->profile, profile, warnings, err) < 0 ? NULL : workspace;
    /* A visitor does not know the last session's mounts and limits, and must not cost it its
     * contexts. */
    if (!hello->visit || workspace->profile_is_stale || workspace->profile->spec->workspace_folder)
        lifecycle_set_profile(workspace->lifecycle, profile);
    return workspace;
}

void registry_join(struct workspace *workspace, struct workspace_member *member)
{
    TAILQ_INSERT_TAIL(&workspace->members, member, link);
    struct kept *kept = workspace->kept;
    if (!kept)
        return;
    kept_touch(kept);
    if (member->is_visitor || !kept->notices.count)
        return;
    STRV_FOREACH (notice, &kept->notices)
        member->notice(member, notice);
    strv_free(&kept->notices);
    kept_save(kept);
}

void registry_make_visitor(struct workspace *workspace, struct workspace_member *member,
                           const struct strv *unheard)
{
    bool was_agent = !member->is_visitor;
    member->is_visitor = true;
    kept_touch(workspace->kept);
    if (workspace_is_in_use(workspace))
        return;
    workspace->id = 0;
    STRV_FOREACH (notice, unheard)
        if (was_agent)
            workspace_notice(workspace, "%s", notice);
    timer_start(workspace->unused, 0);
}

void registry_leave(struct workspace *workspace, struct workspace_member *member,
                    const struct strv *unheard)
{
    bool is_last = TAILQ_FIRST(&workspace->members) == member && !TAILQ_NEXT(member, link);
    if (is_last && !workspace->kept) {
        registry_close(workspace);
        return;
    }
    TAILQ_REMOVE(&workspace->members, member, link);
    if (workspace->kept)
        registry_make_visitor(workspace, member, unheard);
}

void registry_warm_project(struct registry *registry, struct workspace *workspace)
{
    struct profile *profile = workspace->profile;
    if (settings_number(profile->settings, "warm") == 0)
        return;
    if (workspace->folder)
        lifecycle_start_early(workspace->lifecycle);
    else if (!profile->spec->session_mounts) /* nothing would notice that one was replaced */
        recent_projects_add(&registry->recent, registry->pool, profile);
}

void registry_note_reload(struct registry *registry, const struct config *next)
{
    recent_projects_clear(&registry->recent);
    const struct identity owner = {.uid = geteuid()};
    LIST_EACH (struct workspace, workspace, &registry->all) {
        const char *name = workspace->profile->name;
        const struct profile *before = config_profile(registry->env->config, name, &owner, NULL);
        const struct profile *after = config_profile(next, name, &owner, NULL);
        workspace->profile_is_stale |= !before || !after || !spec_equal(before->spec, after->spec);
        if (!before || !after || !profile_equal(before, after))
            workspace_stop_long_lived(workspace, "a reload of the config changed its profile");
    }
}

static bool may_wake_soon(const struct registry *registry, const struct kept *kept)
{
    const struct config *config = registry->env->config;
    double max_age = settings_number(config->settings, "history.max_age");
    if (!kept->paths || (max_age > 0 && difftime(time(NULL), kept->last_use) > LATELY * max_age))
        return false;
    const struct profile *profile =
        config_profile(config, kept->profile, &(struct identity){.uid = geteuid()}, NULL);
    return profile && json_true(settings_get(profile->settings, "history")) &&
           !profile->spec->runtime->has_claims &&
           !registry_find(registry, kept->uid, kept->profile, kept->name);
}

static int compare_latest_first(const void *a, const void *b)
{
    time_t left = ((const struct kept *)a)->last_use;
    time_t right = ((const struct kept *)b)->last_use;
    return (left < right) - (left > right);
}

void registry_warm_histories(struct registry *registry)
{
    struct kept_list all;
    kept_load_all(registry->env, -1, &all);
    autobuf struct buf chosen = {0}; /* shallow copies */
    LIST_EACH (struct kept, kept, &all)
        if (may_wake_soon(registry, kept))
            buf_add(&chosen, kept, sizeof *kept);
    struct kept *items = (void *)chosen.block;
    size_t count = chosen.length / sizeof *items;
    if (count)
        qsort(items, count, sizeof *items, compare_latest_first);
    for (size_t i = 0; i < count; i++)
        history_cache_warm(&registry->history_cache, registry->env, &items[i]);
    kept_free_all(&all);
}

void registry_close(struct workspace *workspace)
{
    if (workspace->processes)
        workspace->free_processes(workspace->processes);
    scheduler_free(workspace);
    lifecycle_free(workspace->lifecycle);
    TAILQ_REMOVE(workspace->all, workspace, link);
    if (workspace->storage->type->close)
        workspace->storage->type->close(workspace->storage);
    free(workspace->storage);
    timer_free(workspace->unused);
    kept_free(workspace->kept);
    free(workspace->folder);
    spec_unref(workspace->spec);
    profile_unref(workspace->profile);
    free(workspace);
}

void registry_close_all(struct registry *registry)
{
    recent_projects_clear(&registry->recent);
    LIST_EACH_SAFE (struct workspace, workspace, &registry->all)
        registry_close(workspace);
    history_cache_expire(&registry->history_cache, 0);
}

int registry_delete(struct registry *registry, const struct kept *kept, struct error *err)
{
    struct workspace *workspace = registry_find(registry, kept->uid, kept->profile, kept->name);
    if (workspace)
        registry_close(workspace);
    history_cache_drop(&registry->history_cache, kept->folder);
    return kept_delete(registry->env, kept, err);
}

static void expire(struct registry *registry, const struct kept *kept)
{
    struct workspace *workspace = registry_find(registry, kept->uid, kept->profile, kept->name);
    if (workspace && !TAILQ_EMPTY(&workspace->members)) {
        kept_touch(workspace->kept);
        return;
    }
    struct error err;
    if (registry_delete(registry, kept, &err) < 0)
        log_warning("%s", err.text);
    else
        env_event(registry->env, "workspace", 0, 0, "deleted %s, which was unused for keep_for",
                  kept->folder);
}

double registry_expire(struct registry *registry)
{
    double keep_for = settings_number(registry->env->config->settings, "keep_for");
    if (keep_for == 0)
        return 0;
    struct kept_list all;
    kept_load_all(registry->env, -1, &all);
    LIST_EACH (struct kept, kept, &all)
        if (kept->last_use && difftime(time(NULL), kept->last_use) > keep_for)
            expire(registry, kept);
    kept_free_all(&all);
    return keep_for / 2 < EXPIRY_INTERVAL ? keep_for / 2 : EXPIRY_INTERVAL;
}
