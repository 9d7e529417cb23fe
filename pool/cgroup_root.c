#include "pool/cgroup_root.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/strv.h"
#include "base/text.h"

static const char *const names[CONTROLLERS] = {"memory", "pids", "cpu", "cpuacct"};

static int read_words(const char *folder, const char *file, const char *separators,
                      struct strv *words)
{
    autofree char *path = mem_printf("%s/%s", folder, file);
    autobuf struct buf text = {0};
    int result = file_read(path, 16 * MIB, &text);
    strv_split(words, buf_text(&text), separators);
    return result;
}

static bool lists(const char *list, const char *word)
{
    autostrv struct strv words = {0};
    strv_split(&words, list, ",");
    return strv_contains(&words, word);
}

/* What /proc says of this process. */
struct view {
    struct buf cgroups;
    struct buf mounts;
};

static int view_read(struct view *view, struct error *err)
{
    if ((errno = -file_read("/proc/self/cgroup", MIB, &view->cgroups)) ||
        (errno = -file_read("/proc/self/mountinfo", 16 * MIB, &view->mounts)))
        return error_errno(err, "cannot read this process's cgroups from /proc");
    return 0;
}

static void view_free(struct view *view)
{
    buf_free(&view->cgroups);
    buf_free(&view->mounts);
}

static bool is_shortage(int result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM;
}

/* This process's path within one v1 controller's hierarchy, or with NULL, within the v2 one. */
static char *own_path(const struct view *view, const char *controller)
{
    autostrv struct strv lines = {0};
    strv_split(&lines, buf_text(&view->cgroups), "\n");
    STRV_FOREACH (line, &lines) {
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        if (controller ? lists(controllers, controller) : !*controllers)
            return mem_strdup(path);
    }
    return NULL;
}

/* The folder of this process's cgroup, for a v1 controller or with NULL for v2. */
static char *own_folder(const struct view *view, const char *controller)
{
    autofree char *path = own_path(view, controller);
    autostrv struct strv lines = {0};
    strv_split(&lines, buf_text(&view->mounts), "\n");
    STRV_FOREACH (line, &lines) {
        /* id parent device root mount-point ... - type source options */
        autostrv struct strv field = {0};
        strv_split(&field, line, " ");
        if (!path || field.count < 10 ||
            !text_equal(field.items[field.count - 3], controller ? "cgroup" : "cgroup2") ||
            (controller && !lists(field.items[field.count - 1], controller)) ||
            !paths_within(path, field.items[3]))
            continue;
        const char *rest = text_equal(field.items[3], "/") ? path : path + strlen(field.items[3]);
        return mem_printf("%s%s", field.items[4], text_equal(rest, "/") ? "" : rest);
    }
    return NULL;
}

static bool is_v1(const struct view *view)
{
    autofree char *path = own_path(view, "memory");
    return path != NULL;
}

static bool alone_in(const char *folder)
{
    autostrv struct strv pids = {0};
    return read_words(folder, "cgroup.procs", "\n", &pids) == 0 && pids.count == 1;
}

bool cgroup_root_needs_delegation(void)
{
    CLEANUP(view_free) struct view view = {0};
    autofree char *own =
        view_read(&view, NULL) < 0 || is_v1(&view) ? NULL : own_folder(&view, NULL);
    if (!own)
        return false;
    /* systemd marks what it delegates, from version 252. Before that, trust our own unit. */
    bool given = getxattr(own, "user.delegate", NULL, 0) > 0 || paths_variable("NOTIFY_SOCKET");
    return !given || !alone_in(own);
}

bool cgroup_root_remove_child(const char *folder)
{
    if (rmdir(folder) == 0 || errno != EBUSY)
        return true;
    autofree char *kill_file = mem_printf("%s/cgroup.kill", folder);
    if (file_put(kill_file, "1") == 0)
        return false;
    autostrv struct strv pids = {0};
    read_words(folder, "cgroup.procs", "\n", &pids);
    STRV_FOREACH (word, &pids) {
        long pid = strtol(word, NULL, 10);
        if (pid > 1)
            kill((pid_t)pid, SIGKILL);
    }
    return false;
}

/* It blocks, briefly, and so is only for before and after the event loop. */
static void sweep(const char *parent)
{
    DIR *dir = opendir(parent);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
            continue;
        autofree char *folder = mem_printf("%s/%s", parent, entry->d_name);
        for (int tries = 0; tries < 200 && !cgroup_root_remove_child(folder); tries++)
            usleep(5000);
    }
    if (dir)
        closedir(dir);
}

static int make_folder(const char *folder, struct error *err)
{
    if ((mkdir(folder, 0755) < 0 && errno != EEXIST) || access(folder, W_OK) < 0)
        return error_errno(err, "cannot create the cgroup %s", folder);
    return 0;
}

static int put(const char *folder, const char *file, const char *text, struct error *err)
{
    autofree char *path = mem_printf("%s/%s", folder, file);
    errno = -file_put(path, text);
    return errno ? error_errno(err, "cannot write \"%s\" to %s", text, path) : 0;
}

static int open_v1(struct cgroup_root *root, const struct view *view, const char *name,
                   struct error *err)
{
    for (int i = 0; i < CONTROLLERS; i++) {
        autofree char *own = own_folder(view, names[i]);
        autofree char *folder = own ? mem_printf("%s/%s", own, name) : NULL;
        int result = folder ? make_folder(folder, err)
                            : error_set(err, ENOENT, "the %s controller is not mounted", names[i]);
        if (result == 0)
            root->folders[i] = TAKE(folder);
        else if (i < CONTROLLER_CPU || is_shortage(result))
            return result;
    }
    return 0;
}

/* A v2 cgroup may hand controllers to its children only while it holds no process itself. */
static int move_to_leaf(const char *own, struct error *err)
{
    autofree char *type = mem_printf("%s/cgroup.type", own);
    if (!file_exists(type)) /* the hierarchy's root is exempt; only it lacks this file */
        return 0;
    if (!alone_in(own))
        return error_set(err, EBUSY, "the daemon shares its cgroup %s with other processes", own);
    autofree char *leaf = mem_printf("%s/daemon", own);
    int result = make_folder(leaf, err);
    if (result == 0)
        result = put(leaf, "cgroup.procs", "0", err);
    if (result == 0)
        result = put(own, "cgroup.subtree_control", "+memory +pids", err);
    put(own, "cgroup.subtree_control", "+cpu", NULL);
    return result;
}

static int open_v2(struct cgroup_root *root, const struct view *view, const char *name,
                   struct error *err)
{
    autofree char *own = own_folder(view, NULL);
    if (!own)
        return error_set(err, ENOENT, "no cgroup file system is mounted");
    autofree char *folder = mem_printf("%s/%s", own, name);
    int result = move_to_leaf(own, err);
    if (result < 0 || (result = make_folder(folder, err)) < 0)
        return result;
    for (int i = 0; i < CONTROLLERS; i++) {
        /* Usage is in cpu.stat, with or without the controller. */
        autofree char *request = mem_printf("+%s", names[i]);
        result = i == CONTROLLER_CPUACCT ? 0 : put(folder, "cgroup.subtree_control", request, err);
        if (result == 0) {
            root->folders[i] = mem_strdup(folder);
        } else if (i < CONTROLLER_CPU || is_shortage(result)) {
            rmdir(folder);
            return error_wrap(err, result, "the %s controller is not delegated", names[i]);
        }
    }
    return 0;
}

int cgroup_root_open(const char *instance, struct cgroup_root **out, struct error *err)
{
    autofree char *name = mem_printf("sandboxd-%s", instance);
    struct cgroup_root *root = mem_alloc(sizeof *root);
    CLEANUP(view_free) struct view view = {0};
    int result = view_read(&view, err);
    root->version = is_v1(&view) ? 1 : 2;
    if (result == 0)
        result = (root->version == 1 ? open_v1 : open_v2)(root, &view, name, err);
    if (result < 0) {
        cgroup_root_close(root);
        *out = NULL;
        return is_shortage(result) ? result : 0;
    }
    for (int i = 0; i < CONTROLLERS; i++)
        if (root->folders[i])
            sweep(root->folders[i]);
    *out = root;
    return 0;
}

void cgroup_root_close(struct cgroup_root *root)
{
    for (int i = 0; root && i < CONTROLLERS; i++) {
        if (root->folders[i]) {
            sweep(root->folders[i]);
            rmdir(root->folders[i]);
        }
        free(root->folders[i]);
    }
    free(root);
}
