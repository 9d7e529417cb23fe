#include "base/paths.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"

const char *paths_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *paths_home_of(uid_t uid)
{
    char room[16 * KIB];
    struct passwd entry;
    struct passwd *user = NULL;
    getpwuid_r(uid, &entry, room, sizeof room, &user);
    return user ? mem_strdup(user->pw_dir) : NULL;
}

char *paths_home(void)
{
    const char *home = paths_variable("HOME");
    if (home && *home == '/')
        return mem_strdup(home);
    char *own = paths_home_of(geteuid());
    return own ? own : mem_strdup("/");
}

static bool is_own_folder(const char *path)
{
    struct stat info;
    return path && stat(path, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid();
}

char *paths_runtime_folder(void)
{
    /* su and sudo can leave the variable pointing at another user's folder. */
    const char *named = paths_variable("XDG_RUNTIME_DIR");
    if (is_own_folder(named))
        return paths_absolute(named);
    autofree char *usual = mem_printf("/run/user/%u", geteuid());
    return is_own_folder(usual) ? TAKE(usual) : NULL;
}

char *paths_socket(void)
{
    const char *named = paths_variable("SANDBOXD_SOCKET");
    if (named)
        return paths_absolute(named);
    autofree char *runtime = paths_runtime_folder();
    return runtime ? mem_printf("%s/sandboxd/sandboxd.sock", runtime)
                   : mem_printf("/tmp/sandboxd-%u/sandboxd.sock", geteuid());
}

static char *under_xdg(const char *variable, const char *fallback, const char *name)
{
    const char *folder = paths_variable(variable);
    if (folder && *folder == '/')
        return mem_printf("%s/%s", folder, name);
    autofree char *home = paths_home();
    return mem_printf("%s/%s/%s", home, fallback, name);
}

char *paths_published_socket(const char *state_folder)
{
    autofree char *link = mem_printf("%s/" PATHS_SOCKET_LINK, state_folder);
    char target[PATH_MAX];
    ssize_t length = readlink(link, target, sizeof target);
    return length > 0 ? mem_copy(target, (size_t)length) : NULL;
}

char *paths_state_folder(void)
{
    const char *named = paths_variable("SANDBOXD_STATE_DIR");
    if (!named)
        named = paths_variable("MCP_BRIDGE_STATE_DIR");
    return named ? paths_absolute(named) : under_xdg("XDG_STATE_HOME", ".local/state", "sandboxd");
}

char *paths_in_state(const char *name)
{
    autofree char *folder = paths_state_folder();
    return mem_printf("%s/%s", folder, name);
}

char *paths_config(void)
{
    const char *named = paths_variable("SANDBOXD_CONFIG");
    return named ? paths_absolute(named)
                 : under_xdg("XDG_CONFIG_HOME", ".config", "sandboxd/config.json");
}

char *paths_absolute(const char *path)
{
    if (path[0] == '/')
        return mem_strdup(path);
    if (path[0] == '~' && (path[1] == '/' || !path[1])) {
        autofree char *home = paths_home();
        return mem_printf("%s%s", home, path + 1);
    }
    autofree char *here = getcwd(NULL, 0);
    return here ? mem_printf("%s/%s", here, path) : mem_strdup(path);
}

char *paths_clean(const char *path)
{
    autostrv struct strv parts = {0};
    strv_split(&parts, path, "/");
    if (strv_contains(&parts, ".") || strv_contains(&parts, ".."))
        return NULL;
    autofree char *joined = strv_join(&parts, "/");
    return mem_printf("/%s", joined);
}

char *paths_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? mem_copy(path, slash == path ? 1 : (size_t)(slash - path)) : mem_strdup(".");
}

bool paths_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (!*rest || *rest == '/' || text_equal(folder, "/"));
}

void paths_add_resolved(struct strv *paths, const char *path)
{
    autofree char *folder = paths_parent(path);
    autofree char *real_folder = realpath(folder, NULL);
    autofree char *real = realpath(path, NULL);
    if (real)
        STRV_ADD(paths, real);
    /* Whoever can write to its folder can put another file, or a link, in its place. */
    strv_printf(paths, "%s%s", real_folder ? real_folder : folder, strrchr(path, '/'));
}

char *paths_find_program(const char *name, const char *search)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? mem_strdup(name) : NULL;
    autostrv struct strv folders = {0};
    if (!search && paths_variable("PATH"))
        strv_split(&folders, paths_variable("PATH"), ":");
    strv_split(&folders, search ? search : PATHS_USUAL_SEARCH, ":");
    STRV_FOREACH (folder, &folders) {
        autofree char *path = mem_printf("%s/%s", folder, name);
        struct stat info;
        if (*folder == '/' && stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
            access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

char *paths_find_sibling(const char *name)
{
    /* Not realpath(): after an upgrade the link names a file that is gone. */
    char self[PATH_MAX] = {0};
    autofree char *folder =
        readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? paths_parent(self) : NULL;
    autofree char *beside = folder ? mem_printf("%s/%s", folder, name) : NULL;
    return beside && access(beside, X_OK) == 0 ? TAKE(beside) : paths_find_program(name, NULL);
}

bool paths_self_is_gone(void)
{
    struct stat info;
    return stat("/proc/self/exe", &info) == 0 && info.st_nlink == 0;
}

int paths_socket_address(const char *path, struct sockaddr_un *address, struct error *err)
{
    size_t length = strlen(path);
    if (length >= sizeof address->sun_path)
        return error_set(err, ENAMETOOLONG,
                         "the socket path %s is too long (%zu bytes, and the kernel allows %zu); "
                         "set SANDBOXD_SOCKET to a shorter one",
                         path, length, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length + 1);
    return 0;
}

bool paths_socket_is_answered(const char *path)
{
    struct sockaddr_un address;
    autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return paths_socket_address(path, &address, NULL) == 0 &&
           (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN);
}

int paths_prepare_socket_folder(const char *socket_path, struct error *err)
{
    autofree char *folder = paths_parent(socket_path);
    struct stat entry;
    struct stat target;
    errno = -file_make_folders(folder);
    if (errno || lstat(folder, &entry) < 0 || stat(folder, &target) < 0)
        return error_errno(err, "cannot make the socket's folder %s", folder);

    bool foreign = (entry.st_uid && entry.st_uid != geteuid()) ||
                   (target.st_uid && target.st_uid != geteuid());
    bool open_to_all = (target.st_mode & S_IWOTH) && !(target.st_mode & S_ISVTX);
    if (foreign || open_to_all)
        return error_set(err, EPERM,
                         "the socket's folder %s %s; set SANDBOXD_SOCKET to a path in a private "
                         "folder of your own",
                         folder, foreign ? "belongs to another user" : "is writable by everyone");
    return 0;
}
