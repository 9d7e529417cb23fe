/* The files of parked sessions (see parking_places.h). Each one's name starts with its session's
 * id.
 *
 *   ID               the archive of its workspace
 *   ID.partial       the same, while it is written
 *   ID.unrestored-N  archives that could not be restored, and are tried again; N counts from 1
 *   ID.notices       what it had not been told when it was parked */
#pragma once

#include "daemon/env/env.h"

#define PARKED_ARCHIVE ""
#define PARKED_PARTIAL ".partial"

/* Where the file is. For one that does not exist, it is in the state folder. */
char *parked_path(const struct env *env, int64_t session, const char *suffix);
/* Its path in this one of the parking places. */
char *parked_path_in(const char *folder, int64_t session, const char *suffix);
bool parked_has_archive(const struct env *env, int64_t session);
void parked_remove_archive(const struct env *env, int64_t session);
/* Makes an empty partial archive, so that the place keeps its path until parked_release(). A
 * failure shows when the archive is written. */
void parked_reserve(const struct env *env, int64_t session, unsigned place);
void parked_release(const struct env *env, int64_t session);
void parked_remove_all(const struct env *env, int64_t session);
/* For a new session, whose id may be that of one in an earlier audit. That one's archive is kept
 * under a name that starts with 0, as an orphan. */
void parked_disown(const struct env *env, int64_t session);

/* Makes the archive, if there is one, the last of the unrestored. Returns 0 or -errno. */
int parked_set_aside(const struct env *env, int64_t session);
/* Its path, or NULL if there is none. */
char *parked_last_unrestored(const struct env *env, int64_t session);

/* An empty list deletes the saved notices. */
void parked_save_notices(const struct env *env, int64_t session, const struct strv *notices);
void parked_take_notices(const struct env *env, int64_t session, struct strv *notices);

/* Deletes the files of sessions other than `owners`, which are ids in decimal, once they are `age`
 * seconds old. Returns how many younger ones it left. */
size_t parked_remove_orphans(const struct env *env, const struct strv *owners, double age);
