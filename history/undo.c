#include "history/undo.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "base/file.h"
#include "folder/beneath.h"
#include "history/restore.h"
#include "history/undo_caches.h"
#include "history/undo_check.h"
#include "history/undo_protect.h"
#include "history/undo_report.h"

struct undo {
    struct json *request;
    pid_t daemon;
    int root;
    struct stat folder;
    struct store *store;
    struct undo_plan plan;
};

static volatile sig_atomic_t terminated;

static void on_terminate(int number)
{
    terminated = number;
}

/* Root writes as the folder's owner, so new files are theirs, and it can do no more than they. */
static void act_as(uid_t uid, gid_t gid)
{
    if (geteuid() != 0)
        return;
    setfsgid(gid);
    setfsuid(uid);
}

static int change_path(int root, const struct undo_step *step, int content)
{
    if (step->source)
        return restore_move(root, step->path, &step->found, step->source->path);
    return step->before.mode ? restore_put(root, step->path, &step->found, &step->before, content)
                             : restore_remove(root, step->path, &step->found);
}

static int apply_step(const struct undo *undo, const struct undo_step *step, struct error *err)
{
    autoclose int content = -1;
    if (*step->before.hash && !step->source &&
        (content = store_read(undo->store, step->before.hash, err)) < 0)
        return content;
    act_as(undo->folder.st_uid, undo->folder.st_gid);
    int result = change_path(undo->root, step, content);
    act_as(0, getegid());
    if (result == -ESTALE)
        return error_set(err, ESTALE, "it was changed during the undo");
    return result < 0 ? error_set(err, -result, "%s", strerror(-result)) : 0;
}

static void take_step(const struct undo *undo, struct undo_step *step)
{
    struct error err;
    if (step->state != STEP_PENDING || terminated || getppid() != undo->daemon)
        return;
    if (apply_step(undo, step, &err) < 0)
        undo_plan_mark(step, STEP_FAILED, err.text);
    else
        step->state = STEP_DONE;
}

static void remove_leaves_first(const struct undo *undo, const struct undo_plan *steps)
{
    for (size_t i = steps->count; i-- > 0;)
        if (!steps->steps[i].before.mode)
            take_step(undo, &steps->steps[i]);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void restore_parents(const struct undo *undo, const struct undo_step *step)
{
    struct undo_step *parent = undo_plan_parent(&undo->plan, step);
    if (!parent || parent->source || !S_ISDIR(parent->before.mode))
        return;
    restore_parents(undo, parent);
    take_step(undo, parent);
}

static void move_cache(const struct undo *undo, struct undo_step *step);

/* Moves back the caches that are now among these steps. */
static void move_caches(const struct undo *undo,
                        const struct undo_plan *steps) /* NOLINT(misc-no-recursion) */
{
    UNDO_PLAN_EACH (step, steps)
        if (step->carrier && step->carrier->source == step)
            move_cache(undo, step->carrier);
}

/* Other caches go first, if they are in this one or in its place. */
static void move_cache(const struct undo *undo,
                       struct undo_step *step) /* NOLINT(misc-no-recursion) */
{
    if (step->state != STEP_PENDING || step->is_moving)
        return;
    step->is_moving = true;
    struct undo_plan in_cache = undo_plan_beneath(&undo->plan, step->source);
    struct undo_plan in_place = undo_plan_beneath(&undo->plan, step);
    move_caches(undo, &in_cache);
    move_caches(undo, &in_place);
    if (step->carrier)
        move_cache(undo, step->carrier);
    remove_leaves_first(undo, &in_place);
    restore_parents(undo, step);
    take_step(undo, step);
}

/* Moves caches back, removes from the leaves up, and then restores from the top down. */
static int apply(const struct undo *undo, struct error *err)
{
    const struct undo_plan *plan = &undo->plan;
    if (geteuid() == 0)
        setgroups(0, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_terminate, .sa_flags = SA_RESTART},
              NULL);
    move_caches(undo, plan);
    undo_caches_hold_back(plan);
    remove_leaves_first(undo, plan);
    UNDO_PLAN_EACH (step, plan)
        take_step(undo, step);
    if (undo_report_count(plan, STEP_PENDING))
        return error_set(err, EINTR, "The undo was interrupted. Run it again to finish.");
    return 0;
}

static int prepare(struct undo *undo, struct error *err)
{
    const char *folder = json_get_string(undo->request, "folder");
    int result = undo_plan_load(&undo->plan, undo->request, err);
    if (result < 0 || !undo->plan.count)
        return result;
    /* What comes through the host's own mounts is taken for the user's work (folder/authors.h). */
    if (json_get(undo->request, "protect") && unshare(CLONE_NEWNS) < 0 && errno != EPERM)
        return error_errno(err, "cannot make a mount namespace");
    autoclose int host = open("/", O_PATH | O_CLOEXEC);
    undo->root = beneath_open(host, folder + 1, O_PATH | O_DIRECTORY);
    if (undo->root < 0 || fstat(undo->root, &undo->folder) < 0)
        return error_errno(err, "cannot open %s", folder);
    undo->store = store_open(json_get_string(undo->request, "state"), folder, DATABASE_READ, err);
    if (!undo->store)
        return -EIO;
    undo_check(&undo->plan, undo->root, undo->store, json_true(json_get(undo->request, "force")));
    if (json_get(undo->request, "protect"))
        undo_protect(&undo->plan, undo->root, undo->request);
    return 0;
}

static int carry_out(struct undo *undo, struct buf *text, struct error *err)
{
    const struct undo_plan *plan = &undo->plan;
    size_t room = (size_t)json_get_int(undo->request, "room", 0) / 5;
    bool dry_run = json_true(json_get(undo->request, "dry_run"));
    int result = prepare(undo, err);
    if (result < 0)
        return error_wrap(err, result, "Nothing was changed");
    if (undo_report_count(plan, STEP_NEEDLESS) == plan->count && !plan->lost_caches.count)
        buf_add_text(text, plan->count ? "Nothing to undo: all is already as it was before.\n"
                                       : "Nothing to undo: no changes to files are on record.\n");

    size_t conflicts = undo_report_count(plan, STEP_CONFLICT);
    if (!conflicts && !dry_run)
        result = apply(undo, err);
    const enum step_state order[] = {dry_run ? STEP_PENDING : STEP_DONE, STEP_STAYS, STEP_FAILED,
                                     STEP_CONFLICT};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        undo_report_list(plan, order[i], room, text);
    undo_report_lost_caches(plan, room, text);

    size_t failures = undo_report_count(plan, STEP_FAILED);
    if (conflicts)
        return error_set(err, EBUSY, "Nothing was changed, because of %zu conflict%s. %s",
                         conflicts, conflicts == 1 ? "" : "s",
                         json_get_string(undo->request, "advice"));
    if (failures && result == 0)
        return error_set(err, EIO, "%zu path%s cannot be restored.", failures,
                         failures == 1 ? "" : "s");
    return result;
}

int undo_main(void)
{
    struct undo undo = {.daemon = getppid(), .root = -1};
    autobuf struct buf input = {0};
    while (buf_read(&input, STDIN_FILENO, 64 * KIB) > 0)
        continue;
    if (json_parse(buf_text(&input), input.length, &undo.request, NULL) < 0)
        return EXIT_FAILURE;

    autobuf struct buf text = {0};
    autojson struct json *answer = json_new_object();
    struct error err;
    json_set_string(answer, "error", carry_out(&undo, &text, &err) < 0 ? err.text : NULL);
    json_set_string(answer, "text", buf_text(&text));
    json_set_int(answer, "changed", (int64_t)undo_report_count(&undo.plan, STEP_DONE));
    undo_plan_free(&undo.plan);
    store_close(undo.store);
    mem_close_at(&undo.root);
    json_free(undo.request);
    autofree char *line = json_text(answer);
    return file_write_all(STDOUT_FILENO, line, strlen(line)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
