/* A parked session's /workspace, as a file in the state folder.
 *
 * The guest makes it and unpacks it. To the daemon it is bytes of a capped size, never opened as
 * anything else. */
#pragma once

#include "daemon/daemon.h"

struct archive;

/* Made once, from the loop, and the archive is freed afterwards. `failure` is NULL on success. */
typedef void archive_done(void *context, uint64_t bytes, const char *failure);

/* An empty workspace leaves no file. */
struct archive *archive_save(struct daemon *daemon, int64_t session, struct sandbox *sandbox,
                             archive_done *done, void *context);
struct archive *archive_restore(struct daemon *daemon, int64_t session, struct sandbox *sandbox,
                                archive_done *done, void *context);
void archive_cancel(struct archive *archive);

bool archive_exists(const struct daemon *daemon, int64_t session);
void archive_remove(const struct daemon *daemon, int64_t session);

/* Notices that a session has not been given when the daemon stops. They wait beside its archive. */
void archive_save_notices(const struct daemon *daemon, int64_t session, const struct strv *notices);
void archive_take_notices(const struct daemon *daemon, int64_t session, struct strv *notices);
