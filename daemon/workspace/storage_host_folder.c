/* Files in a host folder that is mounted as /workspace. They need no saving, so a save only asks
 * the guest what it has in /tmp and HOME. */
#include "daemon/workspace/storage.h"

struct host_folder {
    struct storage storage;
    struct archive *survey;
};

static bool matches(const struct workspace *workspace)
{
    return workspace->profile->spec->workspace_folder != NULL;
}

static struct storage *open_folder(struct workspace *workspace)
{
    struct host_folder *folder = mem_alloc(sizeof *folder);
    folder->storage = (struct storage){.type = &storage_host_folder, .workspace = workspace};
    return &folder->storage;
}

static void on_surveyed(void *context, const struct archive_outcome *outcome)
{
    struct storage *storage = context;
    struct archive_outcome found = *outcome;
    if (storage->workspace->lease) /* a failed survey is no reason to keep the sandbox */
        found.failure = NULL;
    found.home_files &= !storage->workspace->folder;
    storage->saved(storage->workspace, &found);
}

static void save(struct storage *storage)
{
    struct workspace *workspace = storage->workspace;
    ((struct host_folder *)storage)->survey = archive_save(
        workspace->env, workspace->id, 0, workspace_sandbox(workspace), on_surveyed, storage);
}

static void cancel_save(struct storage *storage)
{
    archive_cancel(((struct host_folder *)storage)->survey);
}

const struct storage_type storage_host_folder = {
    .outlives_sandbox = true,
    .matches = matches,
    .open = open_folder,
    .save = save,
    .cancel_save = cancel_save,
};
