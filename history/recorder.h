/* Records in the audit what runs change in one folder, and stores the contents.
 *
 * It compares the folder with its baseline before and after each run. What differs is recorded for
 * the runs that are going on, or is the user's if there are none. Any number of processes may
 * record the same folder. Every function can take long, so the daemon uses a helper (helper.h).
 *
 * A workspace's scheduler does this for each of its runs. A process that changes a folder outside
 * of one calls recorder_open(), recorder_begin(), makes its changes, and calls recorder_end(). */
#pragma once

#include "proto/json.h"

struct recorder;

/* `setup` is what history_setup() makes (daemon/workspace/history.h). Returns NULL on failure. */
struct recorder *recorder_open(const struct json *setup, struct error *err);
/* Runs that are still going on are left for the next process to recover. NULL is allowed. */
void recorder_close(struct recorder *recorder);
/* From now on, as progress.h says. */
void recorder_show_progress(struct recorder *recorder, int socket);
/* Brings the baseline up to date. Returns whether anything may have changed, or -errno. */
int recorder_update(struct recorder *recorder, struct error *err);
/* `run` is a row of the audit. */
int recorder_begin(struct recorder *recorder, int64_t run, bool is_background, struct error *err);
/* Fills in `summary`, unless it is NULL, as summary.h says. A `run` of 0 ends all of this one's. */
int recorder_end(struct recorder *recorder, int64_t run, struct json *summary, struct error *err);
/* Lends the daemon what standby.h describes, if it can. Then recorder_resume() must come next. */
bool recorder_stand_by(const struct recorder *recorder, int socket);
void recorder_resume(struct recorder *recorder);
bool recorder_has_runs(const struct recorder *recorder);
/* About how many paths the folder had at the last update. */
int64_t recorder_paths(const struct recorder *recorder);
/* Frees its caches. */
void recorder_rest(struct recorder *recorder);
/* Why some file's content was not stored at the last update; NULL if every one was. */
const char *recorder_gap(const struct recorder *recorder);
/* Whether the reason is a lack of room, which may affect any number of files. */
bool recorder_is_full(const struct recorder *recorder);
/* Drops the contents that are past a limit, or that no run and no file refers to. The baseline of a
 * folder that has been unused for max_age goes too, and the store once it is empty. */
int recorder_prune(struct recorder *recorder, struct error *err);
