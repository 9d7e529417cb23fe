/* The daemon's side of the helper process that records what a workspace's runs change (see
 * history/helper.h). It applies to a folder that is mounted read-write and to a kept workspace. If
 * the folder cannot be covered, the agent and the user are told before the first change. */
#pragma once

#include "daemon/call/call.h"
#include "daemon/workspace/run_hook.h"

struct history;
struct history_check;

/* The host's folder whose changes are recorded; NULL if the workspace has no history. */
char *history_folder(const struct workspace *workspace);
/* The setup for recorder_open(). `folder` and `hide` may be NULL, for the limits alone. */
struct json *history_setup(const struct env *env, const char *folder, const struct json *hide);

/* Starts on the baseline at the next turn of the loop. */
struct history *history_new(struct workspace *workspace, run_hook_changed *changed);
/* No history_end() may be pending, and no check. NULL is allowed. */
void history_free(struct history *history);
/* Its workspace is being freed. Returns true if it has a helper that would spare the kept workspace
 * a long walk when that is opened again. Then it can only be attached, or freed. */
bool history_detach(struct history *history);
/* One that is detached from the start, and looks at a stopped workspace's own files now. NULL if
 * they are too few for that to pay. */
struct history *history_new_detached(struct env *env, const struct kept *kept);
void history_attach(struct history *history, struct workspace *workspace,
                    run_hook_changed *changed);
/* About how many paths its folder has. */
int64_t history_paths(const struct history *history);
/* These are as a run hook's functions. A call that is admitted starts at once. */
bool history_admits(struct history *history, struct call *call, bool is_long_lived);
bool history_end(struct history *history, struct call *call, void (*done)(void *context),
                 void *context);
/* Begins a long-lived run that is going on already. */
void history_adopt(struct history *history, struct call *call);
/* From now on, what a running call changes is recorded as a background process's. */
void history_move_to_background(struct history *history, const struct call *call);
/* The call leaves the queue, perhaps without having started. */
void history_withdraw(struct history *history, const struct call *call);

/* Finds out whether undo could take back any change to the folder as it is now: history is on, and
 * holds the content of every file that it does not leave out. It waits for the baseline. Returns
 * NULL, and `done` is not called, if the answer is no already. scheduler_history() gives `history`.
 */
struct history_check *history_check_coverage(struct history *history,
                                             void (*done)(void *context, bool covered),
                                             void *context);
/* `done` will not be called. NULL is allowed. */
void history_cancel_check(struct history_check *check);
