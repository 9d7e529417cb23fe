/* A session's use of a sandbox: leasing one when it is needed, parking it when the session is
 * idle or another needs the room, bringing the files back into the next one, and replacing one
 * that is lost. */
#pragma once

#include "daemon/call/session.h"

struct tenancy;

/* They are made from the loop, never from inside a tenancy_*() call. */
struct tenancy_handlers {
    /* Ask tenancy_use() again; or with `failure`, no sandbox could be had. */
    void (*changed)(void *context, const char *failure);
    void (*progress)(void *context, const char *message);
};

struct tenancy *tenancy_new(struct session *session, const struct tenancy_handlers *handlers,
                            void *context);
/* No job of the session's may be running. */
void tenancy_free(struct tenancy *tenancy);
/* The session's profile has changed. Its present sandbox stays; the next is of the new kind. */
void tenancy_follow_profile(struct tenancy *tenancy);
void tenancy_start_warming(struct tenancy *tenancy);

/* Gives the sandbox if it is ready. Otherwise *sandbox is NULL, and `changed` will follow. */
int tenancy_use(struct tenancy *tenancy, struct sandbox **sandbox, struct error *err);
/* Gives up a sandbox in which nothing runs, for one of `spec`, which it takes over. With a
 * `reason`, the session is told of the loss. */
void tenancy_replace(struct tenancy *tenancy, struct spec *spec, const char *reason);
/* Nothing runs or waits: the idle time starts now. */
void tenancy_rest(struct tenancy *tenancy);
/* Saves the files and gives up the sandbox, then calls `done`, perhaps before returning. */
void tenancy_park(struct tenancy *tenancy, void (*done)(void *context), void *context);

/* For a stop that may yet be called off. A frozen tenancy gives no sandbox to a call, and keeps the
 * one that it has. Returns whether it was not frozen before. */
bool tenancy_freeze(struct tenancy *tenancy);
/* Saves the files of a frozen one in which nothing runs. Ask again until it returns true. */
bool tenancy_save(struct tenancy *tenancy);
/* What that could not save, or NULL. *unsaved says that it is all of a workspace that still exists.
 */
const char *tenancy_save_problem(const struct tenancy *tenancy, bool *unsaved);
void tenancy_thaw(struct tenancy *tenancy);

/* Takes from a DONE message what the sandbox holds that parking would not save. */
void tenancy_note_contents(struct tenancy *tenancy, const struct json *done);
/* Leaves word of a lost sandbox for the session's next result. */
void tenancy_report_loss(struct tenancy *tenancy, const char *reason);
void tenancy_resume_output(struct tenancy *tenancy);
/* NULL while it has none. */
const char *tenancy_sandbox_name(const struct tenancy *tenancy);
