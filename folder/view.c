#include "folder/view.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "folder/beneath.h"
#include "folder/mounter.h"

/* Reads what a child writes until it ends, and returns whether it succeeded. */
static bool collect(pid_t child, int fd, struct buf *out)
{
    while (out->length < 64 * KIB && buf_read(out, fd, 4 * KIB) > 0)
        continue;
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void ask_engine(const char *engine, const char *const *arguments, struct buf *out)
{
    autofree char *program = paths_find_program(engine, NULL);
    int ends[2];
    if (!program || pipe2(ends, O_CLOEXEC) < 0)
        return;
    autospawn struct spawn spawn = {.fds = {-1, ends[1], -1}, .fd_count = 3};
    STRV_ADD(&spawn.argv, program, "container");
    strv_add_all(&spawn.argv, arguments);
    strv_add_all(&spawn.env, (const char *const *)environ);
    pid_t child = spawn_start(&spawn, NULL);
    close(ends[1]);
    collect(child, ends[0], out);
    close(ends[0]);
}

static pid_t find_init(const struct json *request)
{
    autobuf struct buf pid = {0};
    const char *engine = json_get_string(request, "engine");
    if (!engine)
        return (pid_t)json_get_int(request, "init", 0);
    const char *name = json_get_string(request, "sandbox");
    ask_engine(engine, (const char *[]){"inspect", "--format={{.State.Pid}}", name, NULL}, &pid);
    return (pid_t)strtol(buf_text(&pid), NULL, 10);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

int view_open(struct view *view, const struct json *request, int folder, const char *inside,
              struct error *err)
{
    pid_t pid = find_init(request);
    autofree char *path = mem_printf("/proc/%d", pid);
    autoclose int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    view->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    autofree char *mounted = mem_printf("root%s", inside);
    struct stat ours;
    struct stat theirs;
    if (process < 0 || fstatat(process, mounted, &theirs, 0) < 0 || fstat(folder, &ours) < 0 ||
        !same_file(&ours, &theirs) || fstatat(process, "ns/mnt", &theirs, 0) < 0 ||
        stat("/proc/self/ns/mnt", &ours) < 0 || same_file(&ours, &theirs))
        return error_set(err, EPERM, "sandboxd cannot reach this sandbox's mounts");
    view->process = mem_take_fd(&process);
    view->maps_owner = geteuid() == 0 && !json_get(request, "engine");
    return 0;
}

void view_kill(const char *engine, const char *sandbox)
{
    autobuf struct buf ignored = {0};
    ask_engine(engine, (const char *[]){"kill", sandbox, NULL}, &ignored);
}

void view_close(struct view *view)
{
    mem_close_at(&view->process);
    mem_close_at(&view->pidfd);
}

/* In a child, since a process cannot leave a user namespace. */
int view_apply(const struct view *view, const struct view_plan *plan, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    pid_t child = fork();
    if (child == 0) {
        int result = mounter_run(view, plan, err);
        if (result < 0)
            file_write_all(ends[1], err->text, strlen(err->text));
        _exit(result < 0);
    }
    close(ends[1]);
    autoclose int output = ends[0];
    autobuf struct buf reason = {0};
    if (collect(child, output, &reason))
        return 0;
    return error_set(err, EIO, "%s", reason.length ? buf_text(&reason) : "mounting failed");
}

bool view_plan_is_empty(const struct view_plan *plan)
{
    return !paths_within(plan->workspace, "/tmp") && !plan->repository && !plan->read_only.count &&
           !plan->hidden.count && !plan->replaced.count;
}

void view_plan_free(struct view_plan *plan)
{
    strv_free(&plan->read_only);
    strv_free(&plan->hidden);
    strv_free(&plan->replaced);
}
