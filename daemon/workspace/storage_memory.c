/* Files in the sandbox's memory. They are saved to an archive in the state folder when the
 * workspace is parked, and unpacked into its next sandbox. */
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/workspace/parked.h"
#include "daemon/workspace/parking_places.h"
#include "daemon/workspace/storage.h"

#define RESTORE_TRIES 3 /* for an archive whose sandbox dies while it is unpacked */

struct memory {
    struct storage storage;
    struct archive *saving;
    unsigned place;      /* the parking place of that save */
    bool has_unrestored; /* there may be an archive that failed to unpack in an earlier sandbox */
    char recovery_folder[32];
    unsigned interrupted_restores;
};

static struct storage *open_memory(struct workspace *workspace)
{
    struct memory *memory = mem_alloc(sizeof *memory);
    memory->storage = (struct storage){
        .type = &storage_memory,
        .workspace = workspace,
        .has_copy = workspace->id && parked_has_archive(workspace->env, workspace->id),
    };
    memory->has_unrestored = workspace->id != 0;
    return &memory->storage;
}

static void drop_copy(struct storage *storage)
{
    parked_remove_archive(storage->workspace->env, storage->workspace->id);
    storage->has_copy = false;
}

static archive_done on_saved;

static void save_in(struct memory *memory, unsigned place)
{
    struct workspace *workspace = memory->storage.workspace;
    memory->place = place;
    if (place > 0)
        parked_reserve(workspace->env, workspace->id, place);
    memory->saving = archive_save(workspace->env, workspace->id, place,
                                  workspace_sandbox(workspace), on_saved, memory);
}

static void on_saved(void *context, const struct archive_outcome *outcome)
{
    struct memory *memory = context;
    struct workspace *workspace = memory->storage.workspace;
    bool is_last_chance = workspace->env->stopping || memory->storage.is_ending;
    if (memory->place > 0)
        parked_release(workspace->env, workspace->id);
    if (outcome->is_unwritable && is_last_chance && workspace->lease &&
        memory->place + 1 < PARKING_PLACES) {
        WORKSPACE_EVENT(workspace, "another folder is tried: %s", outcome->failure);
        save_in(memory, memory->place + 1);
        return;
    }
    memory->interrupted_restores = 0;
    memory->storage.has_copy = !outcome->failure && outcome->bytes;
    memory->storage.saved(workspace, outcome);
}

static void save(struct storage *storage)
{
    save_in((struct memory *)storage, 0);
}

static void cancel_save(struct storage *storage)
{
    archive_cancel(((struct memory *)storage)->saving);
}

/* The archive is kept until the sandbox has survived all the unpacking. */
static void finish_restoring(struct storage *storage)
{
    if (storage->workspace->lease && storage->has_copy)
        drop_copy(storage);
    storage->restored(storage->workspace);
}

static void on_recovered(void *context, const struct archive_outcome *outcome)
{
    struct memory *memory = context;
    struct workspace *workspace = memory->storage.workspace;
    autofree char *path = parked_last_unrestored(workspace->env, workspace->id);
    memory->has_unrestored = workspace->lease != NULL; /* no retry if it killed the sandbox */
    if (path && !outcome->failure) {
        unlink(path);
        WORKSPACE_EVENT(workspace, "recovered %s", path);
        workspace_notice(workspace, "The files that could not be restored earlier are in %s.",
                         memory->recovery_folder);
    }
    finish_restoring(&memory->storage);
}

/* Retries an archive that failed in an earlier sandbox. Returns whether there is one. */
static bool start_recovering(struct memory *memory)
{
    struct workspace *workspace = memory->storage.workspace;
    autofree char *path =
        memory->has_unrestored ? parked_last_unrestored(workspace->env, workspace->id) : NULL;
    if (!path)
        return false;
    autobuf struct buf suffix = {0};
    text_add_random(&suffix, 4);
    snprintf(memory->recovery_folder, sizeof memory->recovery_folder, "/workspace/recovered-%s",
             buf_text(&suffix));
    archive_restore(path, memory->recovery_folder, workspace_sandbox(workspace), on_recovered,
                    memory);
    return true;
}

static void give_up_restoring(struct memory *memory, const char *failure)
{
    struct workspace *workspace = memory->storage.workspace;
    WORKSPACE_EVENT(workspace, "the workspace could not be restored: %s", failure);
    workspace_notice(workspace,
                     "Some files of /workspace are missing: they were saved while the session was "
                     "idle, and could not be restored (%s). The saved copy is kept, and is tried "
                     "again in the session's next sandbox.",
                     failure);
    parked_set_aside(workspace->env, workspace->id); /* if this fails, archive_save() retries it */
    memory->storage.has_copy = false;
    memory->has_unrestored = true;
}

static void on_restored(void *context, const struct archive_outcome *outcome)
{
    struct memory *memory = context;
    struct workspace *workspace = memory->storage.workspace;
    if (outcome->failure && !workspace->lease && ++memory->interrupted_restores < RESTORE_TRIES) {
        WORKSPACE_EVENT(workspace,
                        "restoring the workspace was interrupted, and is tried again: %s",
                        outcome->failure);
    } else if (outcome->failure) {
        give_up_restoring(memory, outcome->failure);
    } else {
        WORKSPACE_EVENT(workspace, "restored %llu bytes into %s",
                        (unsigned long long)outcome->bytes,
                        sandbox_name(workspace_sandbox(workspace)));
        if (start_recovering(memory))
            return;
    }
    finish_restoring(&memory->storage);
}

static bool restore(struct storage *storage)
{
    struct workspace *workspace = storage->workspace;
    if (storage->has_copy && !parked_has_archive(workspace->env, workspace->id)) {
        WORKSPACE_EVENT(workspace, "the workspace's archive is missing");
        workspace_notice(workspace, "The files of /workspace were lost: they were saved while the "
                                    "session was idle, and the saved copy has since been deleted.");
        storage->has_copy = false;
    }
    if (!storage->has_copy)
        return start_recovering((struct memory *)storage);
    autofree char *path = parked_path(workspace->env, workspace->id, PARKED_ARCHIVE);
    archive_restore(path, NULL, workspace_sandbox(workspace), on_restored, storage);
    return true;
}

const struct storage_type storage_memory = {
    .open = open_memory,
    .save = save,
    .cancel_save = cancel_save,
    .restore = restore,
    .drop_copy = drop_copy,
};
