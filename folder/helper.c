#include "folder/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "folder/git.h"
#include "folder/launch_mounts.h"
#include "folder/protection.h"

#define DEATH_WAIT_MS 5000 /* for the processes of a lost sandbox to stop writing */
#define LINKS_TOLD    5
#define BATCH_MS      2 /* between updates that no call waits for */
/* Seconds for which code runs before it pays to find out who makes what, or rests before we stop.
 */
#define AUTHORS_DELAY 0.25

struct helper {
    struct json *setup;
    int root;
    struct strv global_configs;
    struct protection *workspace;
    struct hard_links *links;

    /* For a linked worktree. */
    char *repository;
    char *registration; /* relative to `repository` */
    char *config;
    struct protection *repository_protection;

    char *sandbox;
    char *engine;
    struct json *launch_mounts; /* those that it runs with, if we cannot mount in it */
    struct view view;
    struct error view_error; /* why the view is not open */
    bool mounts_stale;
    bool protects;
    bool running;
    bool follows_authors;
    double running_changed; /* when `running` last did */
    struct protection_news news;
    struct progress progress;
};

static int open_folder(const char *path)
{
    autoclose int host = open("/", O_PATH | O_CLOEXEC);
    return beneath_open(host, path + 1, O_PATH | O_DIRECTORY);
}

static bool is_writable(const struct helper *helper)
{
    return !json_true(json_get(helper->setup, "read_only"));
}

/* The folder's path in the sandbox. */
static const char *inside(const struct helper *helper)
{
    return json_get_string(helper->setup, "inside");
}

/* With host_path it is at its own path too, which the relative paths of submodules need. */
static const char *repository_inside(const struct helper *helper)
{
    const char *repository = helper->repository;
    bool has_own_path =
        !text_equal(inside(helper), GUEST_WORKSPACE) && spec_allows_host_path(repository) &&
        !paths_within(inside(helper), repository) && !paths_within(repository, inside(helper));
    return has_own_path ? repository : VIEW_REPOSITORY;
}

static void find_repository(struct helper *helper, const struct survey_rules *rules)
{
    autofree char *registration = git_worktree_registration(rules->folder);
    if (!registration)
        return;
    autofree char *worktrees = paths_parent(registration);
    autofree char *repository = paths_parent(worktrees);
    JSON_FOREACH (secret, json_get(helper->setup, "secrets"))
        if (paths_within(json_string(secret), repository) ||
            paths_within(repository, json_string(secret)))
            return;
    helper->registration = beneath_join("worktrees", beneath_name(registration));
    helper->config = beneath_join(repository, "config");
    helper->repository = TAKE(repository);
    struct protection_options options = {
        .rules = {open_folder(helper->repository), helper->repository, rules->protect},
        .inside = repository_inside(helper),
        .work_tree = inside(helper),
        .registration = helper->registration,
        .links = helper->links,
        .progress = &helper->progress,
    };
    helper->repository_protection = protection_new(&options);
}

/* Also true if the user has put another folder in its place. */
static bool needs_set_up(const struct helper *helper)
{
    struct stat held;
    struct stat now;
    return !helper->workspace || fstat(helper->root, &held) < 0 ||
           stat(json_get_string(helper->setup, "folder"), &now) < 0 || held.st_dev != now.st_dev ||
           held.st_ino != now.st_ino;
}

static void set_up(struct helper *helper)
{
    protection_free(TAKE(helper->workspace));
    helper->follows_authors = false;
    protection_free(TAKE(helper->repository_protection));
    hard_links_free(helper->links);
    helper->links = hard_links_new(&helper->progress);
    mem_replace(&helper->repository, NULL);
    mem_replace(&helper->registration, NULL);
    mem_replace(&helper->config, NULL);

    const char *folder = json_get_string(helper->setup, "folder");
    const struct json *protect = is_writable(helper) ? json_get(helper->setup, "protect") : NULL;
    helper->root = open_folder(folder);
    struct stat info;
    strv_free(&helper->global_configs);
    if (fstat(helper->root, &info) == 0)
        git_global_configs(info.st_uid, &helper->global_configs);
    struct protection_options options = {
        .rules = {helper->root, folder, protect, json_get(helper->setup, "hide"),
                  &helper->global_configs},
        .inside = inside(helper),
        .links = helper->links,
        .progress = &helper->progress,
    };
    find_repository(helper, &options.rules);
    options.config = json_length(protect) ? helper->config : NULL;
    helper->workspace = protection_new(&options);
}

/* Through the repository, code would reach their files without the mounts that cover them. */
static void find_inner_worktrees(const struct helper *helper, struct strv *inner)
{
    const char *own = json_get_string(helper->setup, "folder");
    autostrv struct strv folders = {0};
    if (paths_within(own, helper->repository)) /* whatever code has done to its registration */
        STRV_ADD(&folders, own);
    git_worktrees_inside(helper->repository, &folders);
    STRV_FOREACH (folder, &folders)
        strv_printf(inner, "%s%s", repository_inside(helper), folder + strlen(helper->repository));
}

static void plan_repository(const struct helper *helper, struct view_plan *plan)
{
    plan->repository = helper->repository;
    plan->repository_inside = repository_inside(helper);
    protection_add_to_plan(helper->repository_protection, plan);
    /* These two are the main worktree's. */
    strv_printf(&plan->read_only, "%s/HEAD", plan->repository_inside);
    strv_printf(&plan->read_only, "%s/index", plan->repository_inside);
    strv_printf(&plan->replaced, "%s/.git", plan->workspace);
    strv_printf(&plan->replaced, "gitdir: %s/%s\n", plan->repository_inside, helper->registration);
}

/* A path that has appeared since the launch is the code's own to link, until the next sandbox. */
static void keep_only_launched(const struct json *launch_mounts, struct strv *hidden)
{
    autostrv struct strv all = *hidden;
    *hidden = (struct strv){0};
    STRV_FOREACH (path, &all)
        if (launch_mounts_cover(launch_mounts, path, true))
            STRV_ADD(hidden, path);
}

/* The plan is of use even on failure. */
static int make_plan(struct helper *helper, const struct json *launched, struct view_plan *plan,
                     struct error *err)
{
    plan->workspace = inside(helper);
    plan->writable = is_writable(helper);
    protection_add_to_plan(helper->workspace, plan);
    autostrv struct strv inner_worktrees = {0};
    if (helper->repository) {
        plan_repository(helper, plan);
        find_inner_worktrees(helper, &inner_worktrees);
    }
    if (launched)
        keep_only_launched(launched, &plan->hidden);
    int result =
        hard_links_add_to_plan(helper->links, plan, &inner_worktrees, helper->running, err);
    strv_extend(&plan->hidden,
                &inner_worktrees); /* only now: one holds the workspace's own files */
    helper->protects = plan->read_only.count && plan->writable;
    return result;
}

static int mount_plan(struct helper *helper, struct error *err)
{
    CLEANUP(view_plan_free) struct view_plan plan = {0};
    int planned = make_plan(helper, helper->running ? helper->launch_mounts : NULL, &plan, err);
    bool required =
        plan.hidden.count || (helper->protects && json_length(json_get(helper->setup, "protect")));
    int result = 0;
    if (helper->view.process < 0 && required)
        result = error_set(err, EPERM, "%s", helper->view_error.text);
    else if (helper->view.process >= 0 && !view_plan_is_empty(&plan))
        result = view_apply(&helper->view, &plan, err);
    helper->mounts_stale = planned < 0 || result < 0;
    return planned < 0 ? planned : result;
}

static void update(struct helper *helper, enum protection_moment moment)
{
    helper->mounts_stale |= protection_update(helper->workspace, moment, &helper->news);
    if (helper->repository)
        helper->mounts_stale |=
            protection_update(helper->repository_protection, moment, &helper->news);
    helper->mounts_stale |= hard_links_are_stale(helper->links);
}

/* Asks for another sandbox, unless this one was started with the mounts that the folder needs. */
static int check_launch_mounts(struct helper *helper, const struct json *request,
                               struct json *answer, struct error *err)
{
    CLEANUP(view_plan_free) struct view_plan plan = {0};
    if (make_plan(helper, NULL, &plan, err) < 0)
        return -E2BIG;
    struct json *needed = launch_mounts_new(&plan, json_get_string(helper->setup, "folder"), err);
    if (!needed)
        return -EPERM;
    const struct json *present = json_get(request, "mounts");
    if (present ? json_equal(needed, present) : !json_length(needed)) {
        helper->launch_mounts = needed;
        return 0;
    }
    json_set(answer, "mounts", needed);
    return error_set(err, EAGAIN, "its sandbox was started without the mounts for that");
}

/* The engine cannot mount the new file, and the code must not go on with it writable. */
static void stop_if_uncovered(struct helper *helper)
{
    const char *lost = launch_mounts_find_lost(helper->launch_mounts);
    if (!lost)
        return;
    view_kill(helper->engine, helper->sandbox);
    strv_printf(&helper->news.for_agent,
                "The sandbox was stopped, because %s was replaced on the host during the call, "
                "and this engine cannot protect it again in a running sandbox. Tell the user to "
                "check that it holds what they saved.",
                lost);
    json_free(TAKE(helper->launch_mounts));
}

/* Nor can it mount a new name of a protected or hidden file. */
static void stop_if_linked(struct helper *helper)
{
    const struct json *mounts = helper->launch_mounts;
    const char *name = launch_mounts_find_uncovered(mounts, hard_links_names(helper->links), false);
    if (!name)
        name = launch_mounts_find_uncovered(mounts, hard_links_hidden_names(helper->links), true);
    if (!name)
        return;
    view_kill(helper->engine, helper->sandbox);
    strv_printf(&helper->news.for_agent,
                "The sandbox was stopped, because %s became a hard link to a protected or hidden "
                "file during the call, and this engine cannot protect it in a running sandbox.",
                name);
    json_free(TAKE(helper->launch_mounts));
}

/* For what the host has changed. The next call tries again, and reports a failure. */
static void mend_mounts(struct helper *helper)
{
    struct error err;
    if (helper->mounts_stale)
        mount_plan(helper, &err);
    if (helper->running && helper->launch_mounts)
        stop_if_linked(helper);
}

static void set_running(struct helper *helper, bool running)
{
    if (helper->running != running)
        helper->running_changed = clock_now();
    helper->running = running;
}

static int begin(struct helper *helper, const struct json *request, struct json *answer,
                 struct error *err)
{
    const char *sandbox = json_get_string(request, "sandbox");
    mem_replace(&helper->engine, json_get_string(request, "engine"));
    json_free(TAKE(helper->launch_mounts));
    bool is_new_sandbox = !text_equal(sandbox, helper->sandbox);
    if (is_new_sandbox || (helper->view.process < 0 && !helper->engine)) {
        if (needs_set_up(helper))
            set_up(helper);
        if (helper->root < 0)
            return error_set(err, ENOENT, "the folder cannot be opened");
        view_close(&helper->view);
        view_open(&helper->view, request, helper->root, inside(helper), &helper->view_error);
        mem_replace(&helper->sandbox, sandbox);
        helper->mounts_stale = true;
    }
    hard_links_begin(helper->links, is_new_sandbox);
    update(helper, PROTECTION_IDLE);
    bool has_contexts = json_true(json_get(request, "has_contexts"));
    if (!is_new_sandbox && has_contexts &&
        (protection_may_be_held(helper->workspace) ||
         protection_may_be_held(helper->repository_protection))) {
        json_set_bool(answer, "replace", true);
        return error_set(err, EAGAIN, "a context may hold a protected path open");
    }
    protection_begin(helper->workspace, is_new_sandbox, has_contexts);
    if (helper->repository)
        protection_begin(helper->repository_protection, is_new_sandbox, has_contexts);
    int result = helper->mounts_stale ? mount_plan(helper, err) : 0;
    if (helper->engine && (result < 0 || helper->view.process < 0)) {
        mem_close_at(&helper->view.process);
        result = check_launch_mounts(helper, request, answer, err);
    }
    set_running(helper, result == 0);
    return result;
}

static void end(struct helper *helper, enum protection_moment moment, bool last, bool lost)
{
    stop_if_uncovered(helper);
    if (lost && helper->view.pidfd >= 0)
        poll(&(struct pollfd){helper->view.pidfd, POLLIN}, 1, DEATH_WAIT_MS);
    update(helper, moment);
    set_running(helper, !last);
    if (helper->running)
        mend_mounts(helper);
}

static struct json *describe_links(const struct hard_links *links)
{
    struct json *first = json_new_array();
    const struct strv *names = hard_links_names(links);
    for (size_t i = 0; i < names->count && i < LINKS_TOLD; i++)
        json_append(first, json_new_string(names->items[i]));
    return first;
}

static void serve(struct helper *helper, const struct json *request)
{
    autojson struct json *answer = json_new_object();
    struct error err;
    bool begins = text_equal(json_get_string(request, "op"), "begin");
    if (begins ? !json_get_string(request, "sandbox") : !helper->workspace)
        json_set_string(answer, "error", "the request is for no sandbox");
    else if (!begins)
        end(helper,
            json_true(json_get(request, "review")) ? PROTECTION_REVIEW : PROTECTION_CALL_ENDED,
            json_true(json_get(request, "last")), json_true(json_get(request, "lost")));
    else if (begin(helper, request, answer, &err) < 0)
        json_set_string(answer, "error", err.text);
    json_set(answer, "notices", json_new_strings(&helper->news.for_agent));
    json_set(answer, "events", json_new_strings(&helper->news.for_user));
    json_set_bool(answer, "protects", helper->protects);
    if (helper->links)
        json_set(answer, "links", describe_links(helper->links));
    strv_free(&helper->news.for_agent);
    strv_free(&helper->news.for_user);
    autobuf struct buf line = {0};
    json_write(&line, answer);
    buf_add_char(&line, '\n');
    file_write_all(STDIN_FILENO, buf_text(&line), line.length);
}

static bool read_requests(struct helper *helper, struct buf *input)
{
    if (buf_read(input, STDIN_FILENO, 64 * KIB) <= 0)
        return false;
    for (const char *newline; (newline = strchr(buf_text(input), '\n'));) {
        size_t length = (size_t)(newline - buf_text(input));
        autojson struct json *request = NULL;
        if (json_parse(buf_text(input), length, &request, NULL) < 0)
            return false;
        buf_consume(input, length + 1);
        if (helper->setup)
            serve(helper, request);
        else
            helper->setup = TAKE(request);
    }
    return true;
}

/* Puts back a mount that the host's save has removed, without waiting for the next call. */
static void follow_changes(struct helper *helper)
{
    if (helper->running)
        stop_if_uncovered(helper);
    update(helper, helper->running ? PROTECTION_RUNNING : PROTECTION_IDLE);
    mend_mounts(helper);
    poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, BATCH_MS);
}

/* Returns the milliseconds until it has to be called again, or -1. */
static int follow_authors_if_due(struct helper *helper)
{
    if (helper->follows_authors == helper->running)
        return -1;
    double left = helper->running_changed + AUTHORS_DELAY - clock_now();
    if (left > 0)
        return (int)(1000 * left) + 1;
    helper->follows_authors = helper->running;
    protection_follow_authors(helper->workspace, helper->running);
    return -1;
}

static void helper_free(struct helper *helper)
{
    protection_free(helper->workspace);
    protection_free(helper->repository_protection);
    hard_links_free(helper->links);
    view_close(&helper->view);
    json_free(helper->setup);
    json_free(helper->launch_mounts);
    strv_free(&helper->global_configs);
    strv_free(&helper->news.for_agent);
    strv_free(&helper->news.for_user);
    free(helper->repository);
    free(helper->registration);
    free(helper->config);
    free(helper->sandbox);
    free(helper->engine);
}

int helper_main(void)
{
    CLEANUP(helper_free)
    struct helper helper = {.view = {.process = -1, .pidfd = -1}, .progress.socket = STDIN_FILENO};
    signal(SIGPIPE, SIG_IGN);
    signal(SIGIO, SIG_IGN); /* authors.c takes leases */
    spawn_raise_fd_limit();
    autobuf struct buf input = {0};
    for (;;) {
        int timeout = follow_authors_if_due(&helper);
        const struct authors *authors = protection_authors(helper.workspace);
        struct pollfd waits[] = {
            {STDIN_FILENO, POLLIN},
            {protection_fd(helper.workspace), POLLIN},
            {protection_fd(helper.repository_protection), POLLIN},
            {authors_fd(authors, 0), POLLIN},
            {authors_fd(authors, 1), POLLIN},
        };
        int ready = poll(waits, COUNT_OF(waits), timeout);
        if (ready < 0 && errno != EINTR)
            break;
        if (ready <= 0)
            continue;
        if (!waits[0].revents)
            follow_changes(&helper);
        else if (!read_requests(&helper, &input))
            break;
    }
    if (helper.running)
        end(&helper, PROTECTION_CALL_ENDED, true, true);
    STRV_FOREACH (sentence, &helper.news.for_user)
        log_warning("%s", sentence);
    return 0;
}
