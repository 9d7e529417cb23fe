#include "daemon/config/host_folder.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"

/* System folders. They are refused even for root, who owns them. */
static const char *const system_folders[] = {
    "/bin",  "/boot", "/dev", "/etc",     "/lib",     "/lib64",     "/proc",      "/run",
    "/sbin", "/sys",  "/usr", "/var/lib", "/var/log", "/var/spool", "/var/cache",
};

static bool overlaps(const char *a, const char *b)
{
    return paths_within(a, b) || paths_within(b, a);
}

/* Start-up files and keys live directly in a home folder, and in its dot-folders. */
static bool exposes_home(const char *folder, const char *home)
{
    autofree char *real = realpath(home, NULL);
    if (!real)
        return false;
    const char *rest = text_after(folder, real);
    return paths_within(real, folder) || (rest && text_after(rest, "/."));
}

static bool under_a_root(const char *folder, const struct json *roots)
{
    JSON_FOREACH (root, roots) {
        autofree char *absolute = paths_absolute(json_string(root));
        autofree char *real = realpath(absolute, NULL);
        if (real && paths_within(folder, real))
            return true;
    }
    return false;
}

static const char *objection_by_default(const char *folder, const struct stat *info)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        if (overlaps(folder, system_folders[i]))
            return "it is a system folder; name a project's folder, or set workspace_roots";
    if (info->st_mode & S_ISVTX)
        return "it is shared by all users; name a folder of your own inside it";
    if (info->st_uid != geteuid() && geteuid() != 0)
        return "it belongs to another user; list it in the profile's workspace_roots";

    autofree char *home = paths_home();
    autofree char *owners_home = paths_home_of(info->st_uid);
    if (exposes_home(folder, home) || (owners_home && exposes_home(folder, owners_home)) ||
        text_equal(folder, "/home"))
        return "it is a home folder, holds one, or is inside one's dot-folders; name a project's "
               "folder";
    return NULL;
}

/* The place beside the socket is covered by the socket's own path. */
static bool exposes_parked_files(const char *folder)
{
    autofree char *shared = realpath(HOST_FOLDER_SHARED_MEMORY, NULL);
    return strstr(folder, "/" HOST_FOLDER_PARKED) || (shared && paths_within(shared, folder));
}

static const char *objection(const char *folder, bool read_only, const struct json *roots,
                             const struct identity *peer)
{
    struct stat info;
    if (stat(folder, &info) < 0 || !S_ISDIR(info.st_mode))
        return "it is not a folder";
    if (exposes_parked_files(folder))
        return "sandboxd keeps the files of parked sessions there; name another folder";
    if (json_length(roots) && !under_a_root(folder, roots))
        return "it is outside the profile's workspace_roots";
    if (!read_only && info.st_uid != geteuid() && geteuid() != 0)
        return "new files would not belong to the folder's owner, as the daemon runs as another "
               "user; add :ro to mount it read-only";
    if (!identity_is_owner(peer) && info.st_uid != peer->uid)
        return "it is not yours";
    return json_length(roots) ? NULL : objection_by_default(folder, &info);
}

static char *allow(const char *path, bool read_only, const char *use, const struct json *roots,
                   const struct identity *peer, const struct strv *secrets, struct error *err)
{
    autofree char *folder = path[0] == '/' ? realpath(path, NULL) : NULL;
    const char *why = folder           ? objection(folder, read_only, roots, peer)
                      : path[0] == '/' ? strerror(errno)
                                       : "it is not an absolute path";
    /* Another user is not told what exists. */
    if (!identity_is_owner(peer) && !(folder && under_a_root(folder, roots)))
        why = "it is not a folder under the profile's workspace_roots";
    if (why) {
        error_set(err, EPERM, "cannot use %.500s as %s: %s", path, use, why);
        return NULL;
    }
    STRV_FOREACH (secret, secrets) {
        if (overlaps(folder, secret)) {
            error_set(err, EPERM,
                      "cannot use %.500s as %s: it overlaps sandboxd's own %s; name "
                      "another folder",
                      path, use, secret);
            return NULL;
        }
    }
    return TAKE(folder);
}

char *host_folder_allow(const struct client_hello *hello, const struct json *roots,
                        const struct identity *peer, const struct strv *secrets, struct error *err)
{
    return allow(hello->folder, hello->read_only, "the workspace", roots, peer, secrets, err);
}

char *host_folder_allow_mount(const char *path, const struct json *roots,
                              const struct identity *peer, const struct strv *secrets,
                              struct error *err)
{
    return allow(path, true, "a mount", roots, peer, secrets, err);
}
