#include "folder/protection.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "folder/git.h"
#include "folder/saves.h"
#include "folder/watch.h"

#define SET_ASIDE_GLOB "set-aside-*.off"
#define DEPARTED_MAX   100
#define ROUNDS_MAX     64 /* setting a folder aside gives new paths to what is in it */
#define NOTICES_MAX    20
#define SAVE_TIME      0.25 /* seconds for which an editor's save may leave a path empty */

struct protection {
    struct protection_options options;
    struct watch *watch;
    void *candidates;       /* a search tree of the paths whose last name a rule could match */
    bool touched;           /* a path that matters has changed since the last survey */
    bool unjudged;          /* something changed while code ran */
    bool user_saved;        /* one of `users` has changed since, and may name other paths now */
    struct strv missing;    /* what the user's files named before code ran, but was not there */
    struct strv users;      /* protected paths that are the user's */
    struct strv identities; /* of the same files */
    struct strv departed;   /* those that `users` has lost since code last ran */
    struct json *removed;   /* those of `users` that are gone, and since when */
    struct strv tolerated;  /* the code's own, harmless so far */
    struct strv vouched;    /* made by the host while code ran, and untouched by code so far */
    struct strv exposed;    /* those of `users` that were once vouched for in this sandbox */
    struct strv brought;    /* renamed or linked into `users`, since the last update */
    struct saves *saves;
    struct authors *authors;  /* or NULL */
    struct timespec code_ran; /* when it last did in this sandbox; or 0 */
    bool may_be_held;
    struct survey survey;
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void add_candidate(void **candidates, const char *path)
{
    if (!tfind(path, candidates, compare_paths) &&
        !tsearch(mem_strdup(path), candidates, compare_paths))
        abort();
}

static bool may_be_mounted(const struct protection *protection, const char *path)
{
    bool has_worktrees = protection->survey.worktrees.count > 0;
    return strv_contains(&protection->users, path) ||
           strv_contains(&protection->survey.hidden, path) ||
           (has_worktrees && text_is_among(beneath_name(path), " HEAD index "));
}

static bool is_within_any(const struct strv *folders, const char *path)
{
    STRV_FOREACH (folder, folders)
        if (paths_within(path, folder))
            return true;
    return false;
}

static void note_links(struct protection *protection, const char *path)
{
    const struct protection_options *options = &protection->options;
    if (watch_is_walking(protection->watch))
        hard_links_doubt(options->links);
    else if (hard_links_note(options->links, options->rules.root, options->inside, path) &&
             is_within_any(&protection->users, path))
        STRV_ADD(&protection->brought, path);
}

static void on_change(void *context, const char *path)
{
    struct protection *protection = context;
    progress_add(protection->options.progress, 1);
    note_links(protection, path);
    bool is_candidate = survey_is_candidate(&protection->options.rules, path) &&
                        fnmatch(SET_ASIDE_GLOB, beneath_name(path), 0) != 0;
    if (is_candidate)
        add_candidate(&protection->candidates, path);
    protection->user_saved |= is_candidate && strv_contains(&protection->users, path);
    protection->touched = protection->touched || is_candidate || may_be_mounted(protection, path);
}

static void survey_candidate(const void *node, VISIT visit, void *context)
{
    struct protection *protection = context;
    const char *path = *(char *const *)node;
    if ((visit == postorder || visit == leaf) &&
        survey_add(&protection->survey, &protection->options.rules, path))
        add_candidate(&protection->candidates, path);
}

static void take_survey(struct protection *protection)
{
    const struct protection_options *options = &protection->options;
    survey_start(&protection->survey, &options->rules);
    void *candidates = TAKE(protection->candidates);
    twalk_r(candidates, survey_candidate, protection);
    tdestroy(candidates, free);
    autobuf struct buf config = {0};
    if (options->config && file_read(options->config, MIB, &config) == 0)
        survey_add_config(&protection->survey, &options->rules, buf_text(&config), ".git", "");
    protection->touched = false;
}

static void on_rename(void *context, const char *from, const char *to)
{
    struct protection *protection = context;
    if (is_within_any(&protection->users, to) && !(from && is_within_any(&protection->users, from)))
        STRV_ADD(&protection->brought, to);
}

/* A walk has no notice of renames. */
static void find_replaced(struct protection *protection)
{
    STRV_FOREACH (path, &protection->users) {
        autofree char *identity = beneath_identity(protection->options.rules.root, path);
        if (identity && !strv_contains(&protection->identities, identity))
            STRV_ADD(&protection->brought, path);
    }
}

/* Returns whether anything may have changed. */
static bool look(struct protection *protection, enum protection_moment moment)
{
    enum watch_result result = watch_look(protection->watch);
    if (result == WATCH_WALKED)
        find_replaced(protection);
    STRV_FOREACH (path, &protection->brought) {
        if (moment == PROTECTION_IDLE)
            protection->may_be_held |=
                protection->code_ran.tv_sec &&
                beneath_was_born_by(protection->options.rules.root, path, protection->code_ran);
        else if (saves_add(protection->saves, path) && protection->authors)
            authors_accept(protection->authors, path);
    }
    strv_free(&protection->brought);
    return result != WATCH_UNCHANGED;
}

static void adopt(struct protection *protection)
{
    const struct survey *survey = &protection->survey;
    autostrv struct strv tolerated = protection->tolerated;
    protection->tolerated = (struct strv){0};
    autostrv struct strv users = protection->users;
    autostrv struct strv identities = protection->identities;
    protection->users = protection->identities = (struct strv){0};
    strv_extend(&users, &protection->vouched);
    strv_extend(&protection->exposed, &protection->vouched);
    strv_free(&protection->vouched);
    STRV_FOREACH (path, &survey->protected) {
        bool still = strv_contains(&tolerated, path) &&
                     git_path_is_harmless(protection->options.rules.root, path);
        STRV_ADD(still ? &protection->tolerated : &protection->users, path);
    }
    strv_extend(&protection->users, &survey->named);
    strv_free(&protection->missing);
    strv_extend(&protection->missing, &survey->missing);
    protection->user_saved = false;
    json_free(protection->removed);
    protection->removed = json_new_object();
    STRV_FOREACH (path, &protection->users) {
        int root = protection->options.rules.root;
        autofree char *identity = beneath_identity(root, path);
        STRV_ADD(&protection->identities, identity);
        if (protection->code_ran.tv_sec && !is_within_any(&users, path) &&
            !(identity && (strv_contains(&identities, identity) ||
                           strv_contains(&protection->departed, identity))))
            protection->may_be_held |= beneath_was_born_by(root, path, protection->code_ran);
    }
    /* A path that is being renamed can be gone for one survey, and be back for the next. */
    STRV_FOREACH (identity, &identities)
        if (protection->departed.count < DEPARTED_MAX &&
            !strv_contains(&protection->identities, identity))
            STRV_ADD(&protection->departed, identity);
}

/* A path that the user has removed has no mount, so what appears there later may be the code's. */
static void forget_removed(struct protection *protection)
{
    autostrv struct strv users = protection->users;
    autojson struct json *removed = protection->removed;
    protection->users = (struct strv){0};
    protection->removed = json_new_object();
    double now = clock_now();
    STRV_FOREACH (path, &users) {
        double since = json_double(json_get(removed, path), now);
        STRV_ADD(now - since > SAVE_TIME ? &protection->missing : &protection->users, path);
        if (!beneath_has(protection->options.rules.root, path, ""))
            json_set_double(protection->removed, path, since);
    }
}

/* Code cannot move a file of the user's, so one that has a new path was moved by the user. */
static void follow_moved(struct protection *protection, const struct strv *paths)
{
    STRV_FOREACH (path, paths) {
        if (strv_contains(&protection->users, path))
            continue;
        autofree char *identity = beneath_identity(protection->options.rules.root, path);
        if (identity && strv_contains(&protection->identities, identity))
            STRV_ADD(&protection->users, path);
    }
}

/* Renames it within its folder. Returns the new name, or NULL with errno set. */
static char *rename_aside(int root, const char *path)
{
    autofree char *parent = beneath_parent(path);
    autoclose int folder = beneath_open(root, parent, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return NULL;
    struct buf name = {0};
    buf_add_text(&name, "set-aside-");
    text_add_random(&name, 4);
    buf_printf(&name, "-%.200s.off", beneath_name(path));
    int mode = beneath_unlock(folder);
    int error = renameat(folder, beneath_name(path), folder, buf_text(&name)) < 0 ? errno : 0;
    beneath_relock(folder, mode);
    if (error)
        buf_free(&name);
    errno = error;
    return error ? NULL : buf_take(&name);
}

/* `name` is its new one, or NULL with the `error`. */
static void tell_user(const struct protection *protection, const char *path, const char *name,
                      int error, struct strv *sentences)
{
    autofree char *host_path = beneath_join(protection->options.rules.folder, path);
    autobuf struct buf text = {0};
    text_add_inert(&text, host_path, strlen(host_path), false);
    buf_add_text(&text, " is a protected path that appeared or changed while sandboxed code ran. ");
    if (name) {
        buf_add_text(&text, "It is now ");
        text_add_inert(&text, name, strlen(name), false);
        buf_add_text(&text, " in the same folder. If you made it, rename it back when no call or "
                            "background process is running (see `sandboxctl ps`).");
    } else {
        buf_printf(&text, "It could not be set aside (%s), so review it.", strerror(error));
    }
    STRV_ADD(sentences, buf_text(&text));
}

static bool set_aside(const struct protection *protection, const char *path,
                      struct protection_news *news)
{
    autofree char *name = rename_aside(protection->options.rules.root, path);
    int error = errno;
    autofree char *inside = beneath_join(protection->options.inside, path);
    autofree char *parent = beneath_parent(inside);
    struct strv *notices = &news->for_agent;
    size_t told = notices->count;
    if (!name && error != ENOENT && notices->count <= (size_t)2 * NOTICES_MAX)
        strv_printf(notices,
                    "%s is a protected path, and could not be set aside (%s). Tell the user to "
                    "review it before running any tool in that folder.",
                    inside, strerror(error));
    else if (name && notices->count < NOTICES_MAX)
        strv_printf(
            notices,
            "%s was set aside as %s/%s. It is a protected path (the profile's "
            "\"protect\"), since tools on the host run what it holds. Tell the user, who may "
            "have made it: they can review it, and rename it back when no call or background "
            "process is running.",
            inside, parent, name);
    else if (name && notices->count == NOTICES_MAX)
        STRV_ADD(notices, "More protected paths were set aside, each as " SET_ASIDE_GLOB
                          " in its own folder.");
    if (notices->count > told)
        tell_user(protection, path, name, error, &news->for_user);
    return name != NULL;
}

/* What a git config names would become protected with it, and code may have made that. */
static bool names_paths(int root, const char *path)
{
    bool is_config = text_is_among(beneath_name(path), " config config.worktree ");
    autofree char *text = is_config ? beneath_read(root, path) : NULL;
    autostrv struct strv paths = {0};
    if (text)
        git_config_paths(text, &paths, &paths);
    return paths.count > 0;
}

/* Returns whether a new path can stay because the host has made it. */
static bool vouch(struct protection *protection, const char *path, enum protection_moment moment)
{
    int root = protection->options.rules.root;
    if (!protection->authors || names_paths(root, path))
        return false;
    autofree char *parent = beneath_parent(path);
    bool is_hooks = text_equal(beneath_name(path), "hooks") && git_is_repository(root, parent);
    int files = authors_count_hosts_files(protection->authors, path, is_hooks ? "*.sample" : NULL);
    if (files > 0)
        STRV_ADD(&protection->vouched, path);
    return files > 0 || (files == 0 && moment == PROTECTION_REVIEW);
}

/* One at a time: a link comes before its target, which is named no more once the link has gone. */
static bool judge_named(struct protection *protection, enum protection_moment moment,
                        struct protection_news *news)
{
    STRV_FOREACH (path, &protection->survey.named) {
        if (is_within_any(&protection->users, path))
            continue;
        if (protection->user_saved && !strv_contains(&protection->missing, path))
            STRV_ADD(&protection->users, path);
        else if (!vouch(protection, path, moment) && set_aside(protection, path, news))
            return true;
    }
    return false;
}

/* Whatever comes to that path next, or is moved to any, is no longer taken for the user's. */
static void disown(struct protection *protection, const char *folder)
{
    autostrv struct strv users = protection->users;
    protection->users = (struct strv){0};
    STRV_FOREACH (path, &users)
        if (!paths_within(path, folder))
            STRV_ADD(&protection->users, path);
    strv_free(&protection->identities);
}

/* A context may still have a way to them that leads past their mounts. */
static void judge_exposed(struct protection *protection, struct protection_news *news)
{
    autostrv struct strv exposed = protection->exposed;
    protection->exposed = (struct strv){0};
    STRV_FOREACH (path, &exposed) {
        if (authors_count_hosts_files(protection->authors, path, NULL) >= 0) {
            STRV_ADD(&protection->exposed, path);
        } else {
            disown(protection, path);
            set_aside(protection, path, news);
        }
    }
}

static void judge_saves(struct protection *protection, struct protection_news *news)
{
    autostrv struct strv changed = {0};
    saves_check(protection->saves, &changed);
    STRV_FOREACH (path, &changed) {
        if (protection->authors && authors_count_hosts_files(protection->authors, path, NULL) > 0)
            continue;
        disown(protection, path);
        set_aside(protection, path, news);
    }
}

/* Returns whether it renamed anything, which puts the survey out of date. */
static bool judge(struct protection *protection, enum protection_moment moment,
                  struct protection_news *news)
{
    bool renamed = false;
    strv_free(&protection->vouched);
    strv_free(&protection->tolerated);
    STRV_FOREACH (path, &protection->survey.protected) {
        if (is_within_any(&protection->users, path))
            continue;
        if (git_path_is_harmless(protection->options.rules.root, path))
            STRV_ADD(&protection->tolerated, path);
        else if (!vouch(protection, path, moment))
            renamed |= set_aside(protection, path, news);
    }
    /* The remaining paths are known to be named by the user's files only if nothing was renamed. */
    return renamed || judge_named(protection, moment, news);
}

static char *describe_mounts(const struct protection *protection)
{
    CLEANUP(view_plan_free) struct view_plan plan = {0};
    protection_add_to_plan(protection, &plan);
    strv_extend(&plan.read_only, &plan.hidden);
    return strv_join(&plan.read_only, "\n");
}

bool protection_update(struct protection *protection, enum protection_moment moment,
                       struct protection_news *news)
{
    if (protection->authors)
        authors_collect(protection->authors);
    if (moment != PROTECTION_IDLE)
        strv_free(&protection->departed);
    bool judges = moment == PROTECTION_CALL_ENDED || moment == PROTECTION_REVIEW;
    if (judges) {
        clock_gettime(CLOCK_REALTIME, &protection->code_ran);
        judge_exposed(protection, news);
        judge_saves(protection, news);
    }
    bool changed = look(protection, moment);
    if (moment == PROTECTION_RUNNING) {
        protection->unjudged |= changed;
        if (!protection->touched)
            return false;
    } else if (!changed && !protection->unjudged) {
        return false;
    }
    bool touched = protection->touched;
    autofree char *before = describe_mounts(protection);
    take_survey(protection);
    if (moment == PROTECTION_IDLE) {
        adopt(protection);
    } else {
        forget_removed(protection);
        follow_moved(protection, &protection->survey.protected);
        follow_moved(protection, &protection->survey.named);
    }
    for (unsigned round = 0; judges && round < ROUNDS_MAX && judge(protection, moment, news);
         round++) {
        look(protection, moment);
        take_survey(protection);
    }
    /* After a call, the next update still has to forget the user's paths that have gone. */
    protection->unjudged = moment != PROTECTION_IDLE;
    autofree char *after = describe_mounts(protection);
    return touched || !text_equal(before, after);
}

static void add_paths(struct strv *out, const char *inside, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        strv_printf(out, "%s/%s", inside, path);
}

void protection_add_to_plan(const struct protection *protection, struct view_plan *plan)
{
    const struct protection_options *options = &protection->options;
    add_paths(&plan->read_only, options->inside, &protection->users);
    add_paths(&plan->read_only, options->inside, &protection->vouched);
    add_paths(&plan->hidden, options->inside, &protection->survey.hidden);
    STRV_FOREACH (path, &protection->survey.worktrees) {
        /* git prunes a registration unless the path in its gitdir file exists. */
        strv_printf(&plan->replaced, "%s/%s/gitdir", options->inside, path);
        if (text_equal(path, options->registration)) {
            strv_printf(&plan->replaced, "%s/.git\n", options->work_tree);
        } else {
            strv_printf(&plan->replaced, "%s/%s\n", options->inside, path);
            /* Not the whole folder, in which git gc has to take locks. */
            strv_printf(&plan->read_only, "%s/%s/HEAD", options->inside, path);
            strv_printf(&plan->read_only, "%s/%s/index", options->inside, path);
        }
    }
}

static bool may_be_protected(void *context, const char *name)
{
    const struct protection *protection = context;
    STRV_FOREACH (path, &protection->missing)
        if (text_equal(beneath_name(path), name))
            return true;
    return survey_is_candidate(&protection->options.rules, name);
}

void protection_begin(struct protection *protection, bool is_new_sandbox, bool has_contexts)
{
    protection->may_be_held = false;
    if (is_new_sandbox || !has_contexts)
        saves_clear(protection->saves);
    autostrv struct strv edited = {0}; /* between calls, and so by the user */
    saves_check(protection->saves, &edited);
    if (is_new_sandbox) {
        strv_free(&protection->exposed);
        protection->code_ran = (struct timespec){0};
    }
    STRV_FOREACH (path, &protection->exposed)
        authors_accept(protection->authors, path);
}

bool protection_may_be_held(const struct protection *protection)
{
    return protection && protection->may_be_held;
}

void protection_follow_authors(struct protection *protection, bool follow)
{
    const struct survey_rules *rules = &protection->options.rules;
    if (protection->vouched.count || protection->exposed.count)
        return;
    authors_free(TAKE(protection->authors));
    if (follow && json_length(rules->protect))
        protection->authors = authors_new(rules->root, rules->folder, may_be_protected, protection);
    STRV_FOREACH (path, &protection->survey.protected)
        if (protection->authors && !is_within_any(&protection->users, path))
            authors_follow_folder(protection->authors, path);
}

const struct authors *protection_authors(const struct protection *protection)
{
    return protection ? protection->authors : NULL;
}

struct protection *protection_new(const struct protection_options *options)
{
    struct protection *protection = mem_alloc(sizeof *protection);
    protection->options = *options;
    protection->watch = watch_new(options->rules.root, on_change, protection);
    watch_set_rename_visitor(protection->watch, on_rename);
    protection->saves = saves_new(options->rules.root);
    hard_links_add_folder(options->links, options->rules.root, options->inside);
    return protection;
}

void protection_free(struct protection *protection)
{
    if (!protection)
        return;
    watch_free(protection->watch);
    saves_free(protection->saves);
    authors_free(protection->authors);
    mem_close_at(&protection->options.rules.root);
    tdestroy(protection->candidates, free);
    strv_free(&protection->users);
    strv_free(&protection->missing);
    strv_free(&protection->identities);
    strv_free(&protection->departed);
    json_free(protection->removed);
    strv_free(&protection->tolerated);
    strv_free(&protection->vouched);
    strv_free(&protection->exposed);
    survey_free(&protection->survey);
    free(protection);
}

int protection_fd(const struct protection *protection)
{
    return protection ? watch_fd(protection->watch) : -1;
}
