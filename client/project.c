#include "client/project.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

/* A repository in a home folder is for dot-files, and one in a shared folder may be anyone's. */
static bool can_be_project(const char *folder, uid_t owner)
{
    autofree char *home = paths_home();
    autofree char *real_home = realpath(home, NULL);
    struct stat info;
    return !paths_within(real_home ? real_home : "/", folder) && stat(folder, &info) == 0 &&
           info.st_uid == owner && !(info.st_mode & S_ISVTX);
}

/* A submodule is no root: its repository is inside its superproject's. */
static bool is_repository_root(const char *folder)
{
    autofree char *git = mem_printf("%s/.git", folder);
    autobuf struct buf link = {0};
    struct stat info;
    if (stat(git, &info) < 0)
        return false;
    if (S_ISREG(info.st_mode))
        file_read(git, 8 * KIB, &link);
    const char *modules = strstr(buf_text(&link), "/modules/");
    return !modules || strstr(modules, "/worktrees/");
}

/* `real` has no links. */
static char *find_repository(const char *real)
{
    struct stat info;
    if (stat(real, &info) < 0)
        return NULL;
    autofree char *folder = mem_strdup(real);
    while (can_be_project(folder, info.st_uid)) {
        if (is_repository_root(folder))
            return TAKE(folder);
        autofree char *child = TAKE(folder);
        folder = paths_parent(child);
    }
    return NULL;
}

char *project_find(const char *start)
{
    autofree char *real = realpath(start, NULL);
    struct stat info;
    if (!real || stat(real, &info) < 0 || !S_ISDIR(info.st_mode))
        return NULL;
    char *repository = find_repository(real);
    return repository ? repository : TAKE(real);
}

int project_check_links(const char *start, const char *project, struct error *err)
{
    for (const char *end = start; *end;) {
        end = strchrnul(end + 1, '/');
        autofree char *step = mem_copy(start, (size_t)(end - start));
        struct stat info;
        if (lstat(step, &info) < 0 || !S_ISLNK(info.st_mode))
            continue;
        autofree char *parent = paths_parent(step);
        autofree char *real = realpath(parent, NULL);
        autofree char *holder = real ? find_repository(real) : NULL;
        if (holder && !text_equal(holder, project))
            return error_set(err, EPERM,
                             "%s is a link out of the project %s; start the client in a real "
                             "folder",
                             step, holder);
    }
    return 0;
}

int project_check_options(const struct options *options, struct error *err)
{
    if (options_get(options, "--project") && options_get(options, "--workspace"))
        return error_set(err, EINVAL, "--project and --workspace both choose the folder; give one");
    return 0;
}

int project_add_to_hello(const struct options *options, struct json *hello, struct error *err)
{
    if (!options_get(options, "--project"))
        return 0;
    autofree char *folder = project_find(".");
    json_set_string(hello, "workspace", folder ? folder : "."); /* the daemon refuses the latter */
    json_set_bool(hello, "project", true);
    return project_check_options(options, err);
}

/* NULL unless the URI names a path on this host. */
static char *path_of_uri(const char *uri)
{
    const char *at = uri ? text_after(uri, "file://") : NULL;
    if (at && text_after(at, "localhost/"))
        at += strlen("localhost");
    if (!at || *at != '/')
        return NULL;
    autobuf struct buf path = {0};
    for (; *at; at++) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        buf_printf(&path, "%c", is_escape ? (int)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    return strlen(buf_text(&path)) == path.length ? buf_take(&path) : NULL;
}

bool project_use_roots(struct json *hello, const struct json *roots)
{
    JSON_FOREACH (root, roots) {
        autofree char *path = path_of_uri(json_get_string(root, "uri"));
        autofree char *folder = path ? project_find(path) : NULL;
        if (!folder)
            continue;
        json_set_string(hello, "workspace", folder);
        json_set_bool(hello, "project_is_root", true);
        return true;
    }
    return false;
}
