#include "pool/host_python.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"

#define SYSTEM_FOLDERS "/usr/bin:/usr/local/bin"
#define LINKS_MAX      16

static char *find_interpreter(const char *setting)
{
    if (!setting || !strpbrk(setting, "/~"))
        return paths_find_program(setting ? setting : "python3", SYSTEM_FOLDERS);
    autofree char *path = paths_absolute(setting);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISDIR(info.st_mode))
        return paths_find_program(path, NULL);
    autofree char *python3 = mem_printf("%s/bin/python3", path);
    autofree char *python = mem_printf("%s/bin/python", path);
    return paths_find_program(access(python3, X_OK) == 0 ? python3 : python, NULL);
}

/* Where the link at `path` leads, or NULL if it is not one. */
static char *follow(const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0)
        return NULL;
    target[length] = '\0';
    if (target[0] == '/')
        return mem_strdup(target);
    autofree char *folder = paths_parent(path);
    autofree char *joined = mem_printf("%s/%s", folder, target);
    if (!strstr(target, ".."))
        return TAKE(joined);
    autofree char *parent = paths_parent(joined);
    autofree char *real = realpath(parent, NULL);
    return real ? mem_printf("%s%s", real, strrchr(joined, '/')) : NULL;
}

static bool is_system(const char *interpreter)
{
    return paths_within(interpreter, "/usr") || paths_within(interpreter, "/bin") ||
           paths_within(interpreter, "/etc");
}

static bool is_in_prefix(const char *link)
{
    autofree char *bin = paths_parent(link);
    autofree char *marker = mem_printf("%s/../pyvenv.cfg", bin);
    autofree char *real_bin = realpath(bin, NULL);
    autofree char *real = realpath(link, NULL);
    return is_system(link) || access(marker, F_OK) == 0 ||
           (real && real_bin && paths_within(real, real_bin));
}

/* Mounts PREFIX, for an interpreter at PREFIX/bin/python. */
static int mount_prefix(const char *interpreter, const struct pool_env *pool_env,
                        struct mounts *mounts, struct error *err)
{
    autofree char *bin = paths_parent(interpreter);
    autofree char *prefix = paths_parent(bin);
    autofree char *home = paths_home();
    if (is_system(interpreter))
        return 0;
    if (paths_within(home, prefix))
        return error_set(err, EPERM,
                         "python: running %s would take mounting all of %s; name an interpreter "
                         "inside a virtual environment or a prefix of its own",
                         interpreter, prefix);
    return mounts_add(mounts, pool_env, prefix, prefix, err);
}

char *host_python_find(const char *setting, const struct pool_env *pool_env, struct mounts *mounts,
                       struct error *err)
{
    autofree char *interpreter = find_interpreter(setting);
    if (!interpreter) {
        if (setting)
            error_set(err, ENOENT,
                      "python: there is no interpreter at %s; name one, or a virtual environment "
                      "or conda prefix",
                      setting);
        else
            error_set(err, ENOENT,
                      "there is no /usr/bin/python3; install the python3 package, or set the "
                      "profile's \"python\"");
        return NULL;
    }
    /* Only an environment or an installation is mounted. The folder of a link to one, such as
     * ~/.local/bin, is not, since the sandbox must not see the other files there. */
    autofree char *hop = TAKE(interpreter);
    for (int links = 0; hop && links < LINKS_MAX; links++) {
        char *next = follow(hop);
        bool needed = !next || is_in_prefix(hop);
        int result = needed ? mount_prefix(hop, pool_env, mounts, err) : 0;
        if (needed && !interpreter)
            interpreter = mem_strdup(hop);
        else if (!needed && interpreter)
            result = error_set(err, ELOOP,
                               "python: %s was made through the link %s; make it again with the "
                               "interpreter that this leads to",
                               interpreter, hop);
        free(hop);
        hop = next;
        if (result < 0)
            return NULL;
    }
    return TAKE(interpreter);
}
