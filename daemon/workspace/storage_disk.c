/* Files in a folder of the state folder, which holds workspace/, home/ and, with `disk`, tmp/. The
 * sandbox has those mounted, so they need no saving. */
#include "daemon/workspace/storage_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/workspace/disk.h"
#include "daemon/workspace/storage.h"
#include "folder/beneath.h"
#include "pool/mounts.h"
#include "pool/runtime.h"
#include "pool/runtime/claim.h"

#define THROWAWAY "throwaway"
#define PARKED    "parked" /* a link to the session's id, since that takes no room on a full disk */

char *storage_disk_folder(const struct env *env, const char *token)
{
    autofree char *digest = text_digest(token);
    autofree char *name = mem_printf(THROWAWAY "/%s", digest);
    return disk_path(env, name);
}

void storage_disk_park(const struct workspace *workspace)
{
    if (!workspace->folder || workspace->kept)
        return;
    autofree char *path = beneath_join(workspace->folder, PARKED);
    autofree char *id = mem_printf("%" PRId64, workspace->id);
    if (symlink(id, path) < 0 && errno != ENOENT && errno != EEXIST)
        log_warning("cannot make %s, so the workspace is lost: %s", path, strerror(errno));
}

/* NULL if it is not parked. */
static char *parked_for(const char *folder)
{
    autoclose int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return beneath_read_link(fd, PARKED);
}

bool storage_disk_unpark(const struct workspace *workspace)
{
    autofree char *path = workspace->folder ? beneath_join(workspace->folder, PARKED) : NULL;
    return path && unlink(path) == 0;
}

static bool is_wanted(const char *folder, const struct workspace_list *all,
                      const struct strv *sessions)
{
    LIST_EACH (struct workspace, workspace, all)
        if (text_equal(workspace->folder, folder))
            return true;
    autofree char *id = parked_for(folder);
    return id && strv_contains(sessions, id);
}

void storage_disk_sweep(const struct env *env, const struct workspace_list *all,
                        const struct strv *sessions)
{
    autofree char *top = disk_path(env, THROWAWAY);
    DIR *listing = opendir(top);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = beneath_next(listing));) {
        autofree char *folder = beneath_join(top, entry->d_name);
        if (!is_wanted(folder, all, sessions))
            disk_discard_storage(env, folder);
    }
    closedir(listing);
}

static bool matches(const struct workspace *workspace)
{
    return workspace->folder != NULL;
}

static struct storage *open_disk(struct workspace *workspace)
{
    struct storage *storage = storage_host_folder.open(workspace);
    storage->type = &storage_disk;
    return storage;
}

/* Under a root daemon, the folder belongs to the host's user whom the sandbox runs as. */
static int make_folder(const char *path, const struct spec *spec)
{
    bool as_spec = spec->runtime->has_engine;
    int result = file_make_folders(path);
    if (result == 0 && geteuid() == 0 &&
        lchown(path, as_spec ? spec->uid : SPEC_NOBODY, as_spec ? spec->gid : SPEC_NOBODY) < 0)
        return -errno;
    struct stat info; /* code may have locked itself out */
    if (result == 0 && stat(path, &info) == 0 && (info.st_mode & S_IRWXU) != S_IRWXU)
        chmod(path, info.st_mode | S_IRWXU);
    return result;
}

/* The files do not follow a profile that moves to or from Kubernetes. */
static int check_place(const struct workspace *workspace, struct error *err)
{
    autofree char *home = mem_printf("%s/home", workspace->folder);
    bool wants_claim = workspace->spec->runtime->has_claims;
    if (wants_claim ? !file_exists(home) : !claim_is_noted(workspace->folder))
        return 0;
    return error_set(err, EXDEV,
                     "the workspace's files are %s, which the runtime %s cannot reach; set the "
                     "profile's \"runtime\" back, or use another workspace",
                     wants_claim ? "on this host" : "in a volume claim",
                     workspace->spec->runtime->name);
}

/* /tmp starts empty, because a runtime makes mount points in it and would follow a link there. */
static int prepare(struct storage *storage, struct error *err)
{
    const struct workspace *workspace = storage->workspace;
    if (workspace->kept && kept_check(workspace->kept, err) < 0)
        return -ENOENT;
    if (check_place(workspace, err) < 0)
        return -EXDEV;
    if ((errno = -file_make_folders(workspace->folder)))
        return error_errno(err, "cannot make %s", workspace->folder);
    if (workspace->spec->runtime->has_claims)
        return 0;
    autofree char *tmp = mem_printf("%s/tmp", workspace->folder);
    if ((errno = -disk_discard(workspace->env, tmp)))
        return error_errno(err, "cannot delete %s", tmp);
    for (const char *const *target = mounts_stored; *target; target++) {
        autofree char *path = mounts_stored_source(workspace->spec, *target);
        if (path && (errno = -make_folder(path, workspace->spec)))
            return error_errno(err, "cannot make %s", path);
    }
    return 0;
}

static void save(struct storage *storage)
{
    storage_host_folder.save(storage);
}

static void cancel_save(struct storage *storage)
{
    storage_host_folder.cancel_save(storage);
}

static void close_disk(struct storage *storage)
{
    const struct workspace *workspace = storage->workspace;
    autofree char *parked = parked_for(workspace->folder);
    if (!workspace->kept && !parked)
        disk_discard_storage(workspace->env, workspace->folder);
}

const struct storage_type storage_disk = {
    .outlives_sandbox = true,
    .matches = matches,
    .open = open_disk,
    .prepare = prepare,
    .save = save,
    .cancel_save = cancel_save,
    .close = close_disk,
};
