#include "history/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "db/checkpointer.h"
#include "history/arrivals.h"
#include "history/comparison.h"
#include "history/exclusions.h"
#include "history/running.h"
#include "history/summary.h"

struct recorder {
    struct json *setup;
    int lock; /* the store's folder */
    struct store *store;
    struct checkpointer *checkpointer;
    struct contents *contents;
    struct baseline *baseline;
    struct comparison *comparison;
    struct running *running;
    struct outbox *outbox;
    struct progress progress;

    struct json *processes; /* running_list(), while a transaction is open; otherwise NULL */
    bool has_unsent;        /* the outbox may not be empty */
    bool saw_activity;      /* since this process last had no runs */
    char *gap;
    bool is_full;
};

static int lock(struct recorder *recorder, struct error *err)
{
    struct stat info;
    if (flock(recorder->lock, LOCK_EX) < 0 || fstat(recorder->lock, &info) < 0)
        return error_errno(err, "cannot lock the folder's history");
    return info.st_nlink ? 0 : error_set(err, ESTALE, "the folder's history has been deleted");
}

static int unlock(struct recorder *recorder, int result)
{
    flock(recorder->lock, LOCK_UN);
    return result;
}

static int begin_transaction(struct recorder *recorder, struct error *err)
{
    recorder->processes = running_list(recorder->store->path);
    recorder->has_unsent = recorder->saw_activity = true;
    int result = database_begin(recorder->store->db, err);
    return result < 0 ? result : contents_start(recorder->contents, err);
}

static int prepare_comparison(void *context, int64_t *start, struct error *err)
{
    struct recorder *recorder = context;
    int result = begin_transaction(recorder, err);
    *start = running_latest_start(recorder->processes);
    return result;
}

/* The runs of a process that cannot reach the path did not change it. */
static const struct json *suspects(const struct json *process, const char *path)
{
    return exclusions_is_hidden(json_get(process, "hide"), path) ? NULL : json_get(process, "runs");
}

static const char *scope_of(const struct json *process, int64_t run, size_t runs, size_t calls)
{
    if (json_get(process, "abandoned"))
        return SCOPE_RECOVERED;
    if (running_is_background(process, run))
        return calls ? SCOPE_BESIDE_CALL : SCOPE_BACKGROUND;
    return runs > 1 ? SCOPE_OVERLAP : SCOPE_RUN;
}

/* As in an undo, a background process does not count against a call. */
static int64_t find_only_call(void *context, const char *path)
{
    const struct recorder *recorder = context;
    int64_t only = 0;
    JSON_FOREACH (process, recorder->processes) {
        JSON_FOREACH (run, suspects(process, path)) {
            if (running_is_background(process, json_int(run, 0)))
                continue;
            if (only || json_get(process, "abandoned"))
                return 0;
            only = json_int(run, 0);
        }
    }
    return only;
}

static int record_change(void *context, const char *path, const struct baseline_entry *before,
                         const struct baseline_entry *after, struct error *err)
{
    struct recorder *recorder = context;
    size_t runs = 0;
    size_t calls = 0; /* the runs that are not in the background */
    JSON_FOREACH (process, recorder->processes) {
        JSON_FOREACH (run, suspects(process, path)) {
            runs++;
            calls += !running_is_background(process, json_int(run, 0));
        }
    }
    if (!runs)
        return 0;
    struct change change = {.path = path,
                            .before = before->version,
                            .after = after->version,
                            .moved_in = *after->moved_in ? after->moved_in : NULL,
                            .made_by = before->made_by};
    change.restorable = !before->gap && !after->gap && !audit_changes_loses_cache(&change);
    int result = contents_note_change(recorder->contents, before->version.hash, err);
    if (result == 0)
        result = contents_note_change(recorder->contents, after->version.hash, err);
    JSON_FOREACH (process, recorder->processes) {
        JSON_FOREACH (run, suspects(process, path)) {
            change.run = json_int(run, 0);
            change.scope = scope_of(process, change.run, runs, calls);
            if (result == 0)
                result = outbox_add(recorder->outbox, &change, err);
        }
    }
    return result;
}

static int find_gap(struct recorder *recorder, struct error *err)
{
    static const char *const reasons[] = {
        [GAP_TOO_LARGE] = "is over history.max_file",
        [GAP_UNREADABLE] = "cannot be read",
        [GAP_NO_ROOM] = "does not fit in history.max_size, or on the disk above min_free",
    };
    autofree char *path = NULL;
    int gap = baseline_find_gap(recorder->baseline, &path, err);
    autojson struct json *name = gap > 0 ? json_new_string(path) : NULL;
    autofree char *quoted = json_text(name);
    free(recorder->gap);
    recorder->gap = gap > 0 ? mem_printf("%s %s", quoted, reasons[gap]) : NULL;
    recorder->is_full = gap == GAP_NO_ROOM;
    return gap < 0 ? gap : 0;
}

static int end_transaction(struct recorder *recorder, int result, struct error *err)
{
    if (result == 0)
        result = find_gap(recorder, err);
    result = result < 0 ? database_conclude(recorder->store->db, result, err)
                        : contents_commit(recorder->contents, err);
    if (result < 0)
        comparison_reset(recorder->comparison);
    return result;
}

static int send_to_audit(struct recorder *recorder, struct error *err)
{
    int result = recorder->has_unsent ? outbox_send(recorder->outbox, &recorder->progress, err) : 0;
    recorder->has_unsent = result < 0;
    return result;
}

/* Takes the lock, which the caller gives up. */
static int lock_and_update(struct recorder *recorder, struct error *err)
{
    int result = lock(recorder, err);
    if (result == 0)
        result = comparison_run(recorder->comparison, err);
    autojson struct json *processes = TAKE(recorder->processes);
    if (processes && (result = end_transaction(recorder, result, err)) == 0)
        running_clear_abandoned(processes);
    if (processes)
        futimens(recorder->lock, NULL); /* for is_unused() */
    return result < 0 ? result : processes != NULL;
}

void recorder_show_progress(struct recorder *recorder, int socket)
{
    recorder->progress.socket = socket;
}

int recorder_update(struct recorder *recorder, struct error *err)
{
    int result = lock_and_update(recorder, err);
    if (result >= 0)
        send_to_audit(recorder, NULL);
    return unlock(recorder, result);
}

int recorder_begin(struct recorder *recorder, int64_t run, bool is_background, struct error *err)
{
    int64_t start = arrivals_now(json_get_string(recorder->setup, "folder"));
    int result = lock_and_update(recorder, err);
    if (result < 0)
        return unlock(recorder, result);
    send_to_audit(recorder, NULL);
    recorder->saw_activity &= recorder_has_runs(recorder);
    return unlock(recorder, running_add(recorder->running, run, is_background, start, err));
}

int recorder_end(struct recorder *recorder, int64_t run, struct json *summary, struct error *err)
{
    int result = lock_and_update(recorder, err);
    if (result < 0 || (result = running_remove(recorder->running, run, err)) < 0)
        return unlock(recorder, result);
    struct error cause;
    if (unlock(recorder, send_to_audit(recorder, &cause)) < 0 && summary) {
        autofree char *notice =
            mem_printf("This run's changes are saved, but not in the audit yet: %s.", cause.text);
        json_append(json_set(summary, "notices", json_new_array()), json_new_string(notice));
        return 0;
    }
    return summary && recorder->saw_activity ? summary_write(recorder->outbox, run, summary, err)
                                             : 0;
}

bool recorder_stand_by(const struct recorder *recorder, int socket)
{
    struct standby standby = {.fds[STANDBY_RUNNING] = running_fd(recorder->running)};
    return !recorder->has_unsent && comparison_stand_by(recorder->comparison, &standby) &&
           standby_lend(&standby, socket);
}

void recorder_resume(struct recorder *recorder)
{
    running_reload(recorder->running);
}

bool recorder_has_runs(const struct recorder *recorder)
{
    return running_count(recorder->running) > 0;
}

int64_t recorder_paths(const struct recorder *recorder)
{
    return comparison_paths(recorder->comparison);
}

void recorder_rest(struct recorder *recorder)
{
    sqlite3_db_release_memory(recorder->store->db);
    mem_shed();
}

const char *recorder_gap(const struct recorder *recorder)
{
    return recorder->gap;
}

bool recorder_is_full(const struct recorder *recorder)
{
    return recorder->is_full;
}

/* Whether no other process records the folder, and none has looked at it for max_age. */
static bool is_unused(const struct recorder *recorder)
{
    size_t alive = 0;
    JSON_FOREACH (process, recorder->processes)
        alive += !json_get(process, "abandoned");
    double max_age = json_double(json_get(recorder->setup, "max_age"), 0);
    struct stat info;
    return alive == 1 && max_age > 0 && fstat(recorder->lock, &info) == 0 &&
           difftime(time(NULL), info.st_mtime) > max_age;
}

int recorder_prune(struct recorder *recorder, struct error *err)
{
    int result = lock(recorder, err);
    if (result < 0)
        return unlock(recorder, result);
    result = begin_transaction(recorder, err);
    bool unused = is_unused(recorder);
    json_free(TAKE(recorder->processes));
    if (result == 0 && unused)
        result = baseline_clear(recorder->baseline, err);
    if (result == 0)
        result = contents_prune(recorder->contents, err);
    if ((result = end_transaction(recorder, result, err)) == 0)
        result = send_to_audit(recorder, err);
    if (result == 0 && unused && contents_is_empty(recorder->contents))
        store_delete(recorder->store);
    return unlock(recorder, result);
}

static void assemble(struct recorder *recorder, const char *state_folder, const char *folder)
{
    const struct json *setup = recorder->setup;
    struct contents_limits limits = {
        .max_size = json_get_int(setup, "max_size", 0),
        .max_age = json_double(json_get(setup, "max_age"), 0),
        .space.folder = state_folder,
        .space.min_free = (uint64_t)json_get_int(setup, "min_free", 0),
        .space.is_default = json_true(json_get(setup, "min_free_is_default")),
    };
    recorder->contents = contents_new(recorder->store, &limits);
    recorder->baseline = baseline_new(recorder->store);
    recorder->outbox = outbox_new(recorder->store, state_folder, folder);
    recorder->comparison = comparison_new(&(struct comparison_options){
        .folder = folder,
        .hide = json_get(setup, "hide"),
        .max_file = json_get_int(setup, "max_file", 0),
        .baseline = recorder->baseline,
        .contents = recorder->contents,
        .progress = &recorder->progress,
        .prepare = prepare_comparison,
        .found = record_change,
        .find_maker = find_only_call,
        .context = recorder,
    });
}

static int open_store(struct recorder *recorder, struct error *err)
{
    const char *state_folder = json_get_string(recorder->setup, "state_folder");
    const char *folder = json_get_string(recorder->setup, "folder");
    if (!state_folder || !folder || *folder != '/')
        return error_set(err, EINVAL, "history needs a state folder and a folder");
    autofree char *path = store_path(state_folder, folder);
    if ((errno = -file_make_folders(path)) ||
        (recorder->lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot make %s", path);
    if (lock(recorder, err) < 0 ||
        !(recorder->store = store_open(state_folder, folder, DATABASE_WRITE, err)) ||
        database_exec(recorder->store->db, "PRAGMA cache_size = -16384", err) < 0 ||
        !(recorder->checkpointer = checkpointer_start(recorder->store->db, err)) ||
        !(recorder->running = running_open(path, json_get(recorder->setup, "hide"), err)))
        return -EIO;
    assemble(recorder, state_folder, folder);
    return unlock(recorder, 0);
}

struct recorder *recorder_open(const struct json *setup, struct error *err)
{
    struct recorder *recorder = mem_alloc(sizeof *recorder);
    recorder->setup = json_copy(setup);
    recorder->lock = recorder->progress.socket = -1;
    if (open_store(recorder, err) < 0)
        recorder_close(TAKE(recorder));
    return recorder;
}

void recorder_close(struct recorder *recorder)
{
    if (!recorder)
        return;
    comparison_free(recorder->comparison);
    outbox_free(recorder->outbox);
    baseline_free(recorder->baseline);
    contents_free(recorder->contents);
    running_close(recorder->running);
    checkpointer_stop(recorder->checkpointer);
    store_close(recorder->store);
    mem_close_at(&recorder->lock);
    json_free(recorder->setup);
    free(recorder->gap);
    free(recorder);
}
