/* Moves a session's /workspace between its sandbox and a file (see parked.h).
 *
 * The guest makes the archive and unpacks it. To the daemon it is bytes of a capped size, never
 * opened as anything else. */
#pragma once

#include "daemon/env/env.h"
#include "pool/sandbox.h"

struct archive;

struct archive_outcome {
    const char *failure; /* NULL on success */
    bool is_unwritable;  /* the failure is that of the folder, so another might do */
    uint64_t bytes;
    /* What a save found, and the archive does not hold. */
    const char *skipped; /* names files of the workspace, or is NULL */
    bool tmp_files;
    bool home_files;
};

/* Called once, from the loop, and the archive is freed afterwards. */
typedef void archive_done(void *context, const struct archive_outcome *outcome);

/* `place` is one of the parking places. An empty or mounted workspace leaves no file. An archive
 * that exists is never replaced. */
struct archive *archive_save(struct env *env, int64_t session, unsigned place,
                             struct sandbox *sandbox, archive_done *done, void *context);
/* Unpacks the file at `path` in /workspace, or if `into` is given, in that new folder. */
struct archive *archive_restore(const char *path, const char *into, struct sandbox *sandbox,
                                archive_done *done, void *context);
void archive_cancel(struct archive *archive);
