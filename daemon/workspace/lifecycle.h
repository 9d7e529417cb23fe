/* A session's use of a sandbox: leasing one when it is needed, parking it when the session is
 * idle or another needs the room, bringing the files back into the next one, and replacing one
 * that is lost. */
#pragma once

#include "daemon/session/session.h"

struct workspace;

/* They are made from the loop, never from inside a workspace_*() call. */
struct workspace_handlers {
    /* Ask workspace_use() again; or with `failure`, no sandbox could be had. */
    void (*changed)(void *context, const char *failure);
    void (*progress)(void *context, const char *message);
};

struct workspace *workspace_new(struct session *session, const struct workspace_handlers *handlers,
                                void *context);
/* No job of the session's may be running. */
void workspace_free(struct workspace *workspace);
/* The session's profile has changed. Its present sandbox stays; the next is of the new kind. */
void workspace_follow_profile(struct workspace *workspace);
void workspace_start_warming(struct workspace *workspace);

/* Gives the sandbox if it is ready. Otherwise *sandbox is NULL, and `changed` will follow. */
int workspace_use(struct workspace *workspace, struct sandbox **sandbox, struct error *err);
/* Gives up a sandbox in which nothing runs, for one of `spec`, which it takes over. With a
 * `reason`, the session is told of the loss. */
void workspace_replace(struct workspace *workspace, struct spec *spec, const char *reason);
/* Nothing runs or waits: the idle time starts now. */
void workspace_rest(struct workspace *workspace);
/* Saves the files and gives up the sandbox, then calls `done`, perhaps before returning. */
void workspace_park(struct workspace *workspace, void (*done)(void *context), void *context);

/* For a stop that may yet be called off. A frozen tenancy gives no sandbox to a call, and keeps the
 * one that it has. Returns whether it was not frozen before. */
bool workspace_freeze(struct workspace *workspace);
/* Saves the files of a frozen one in which nothing runs. Ask again until it returns true. */
bool workspace_save(struct workspace *workspace);
/* What that could not save, or NULL. *unsaved says that it is all of a workspace that still exists.
 */
const char *workspace_save_problem(const struct workspace *workspace, bool *unsaved);
void workspace_thaw(struct workspace *workspace);

/* Takes from a DONE message what the sandbox holds that parking would not save. */
void workspace_note_contents(struct workspace *workspace, const struct json *done);
/* Leaves word of a lost sandbox for the session's next result. */
void workspace_report_loss(struct workspace *workspace, const char *reason);
void workspace_resume_output(struct workspace *workspace);
/* NULL while it has none. */
const char *workspace_sandbox_name(const struct workspace *workspace);
