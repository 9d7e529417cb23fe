#include "pool/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/timer.h"
#include "base/units.h"
#include "pool/forked_init.h"
#include "pool/runtime.h"
#include "proto/stream.h"

#define OUTPUT_KEPT     1200
#define EXIT_GRACE      5.0 /* seconds */
#define REMOVE_INTERVAL 0.02
#define REMOVE_TRIES    500

struct launcher {
    struct spec *spec;
    void *runtime_state;
    char *name;
    struct cgroup *cgroup;
    struct child *child; /* it has one of these two, until that has exited */
    struct forked_init *forked;
    int status;

    int stderr_fd; /* owned by `stderr_stream` */
    struct stream *stderr_stream;
    struct buf output;

    enum launcher_ending ending;
    unsigned remove_tries;
    struct timer *timer;
    void (*notify)(void *context); /* `exited`, and after launcher_end(), `gone` */
    void *context;
};

static void on_output(void *context)
{
    struct launcher *launcher = context;
    buf_add_tail(&launcher->output, "", 0, OUTPUT_KEPT);
}

static const struct stream_handlers output_handlers = {.received = on_output, .closed = on_output};

static void release(struct launcher *launcher)
{
    cgroup_free(launcher->cgroup);
    stream_free(launcher->stderr_stream);
    timer_free(launcher->timer);
    buf_free(&launcher->output);
    spec_unref(launcher->spec);
    free(launcher->name);
    free(launcher);
}

static void remove_from_engine(struct launcher *launcher)
{
    if (launcher->spec->runtime->remove)
        launcher->spec->runtime->remove(launcher->runtime_state, launcher->spec, launcher->name,
                                        launcher->status == 0);
}

static bool is_running(const struct launcher *launcher)
{
    return launcher->child || launcher->forked;
}

static void kill_child(void *context)
{
    struct launcher *launcher = context;
    if (launcher->child)
        child_signal(launcher->child, SIGKILL);
    if (launcher->forked)
        forked_init_kill(launcher->forked);
}

static void on_timer(void *context)
{
    struct launcher *launcher = context;
    if (is_running(launcher)) {
        kill_child(launcher);
        return;
    }
    if (launcher->cgroup && !cgroup_remove(launcher->cgroup)) {
        if (++launcher->remove_tries < REMOVE_TRIES) {
            timer_start(launcher->timer, REMOVE_INTERVAL);
            return;
        }
        log_warning("the cgroup of %s is still busy, and is left for the next start",
                    launcher->name);
    }
    if (launcher->ending != LAUNCHER_BROKEN) /* launcher_end() removed a broken one */
        remove_from_engine(launcher);
    if (launcher->notify)
        launcher->notify(launcher->context);
    release(launcher);
}

static void on_child_exit(void *context, int status)
{
    struct launcher *launcher = context;
    launcher->child = NULL;
    launcher->forked = NULL;
    launcher->status = status;
    if (launcher->ending != LAUNCHER_RUNNING)
        timer_start(launcher->timer, 0);
    else
        launcher->notify(launcher->context);
}

static int start_process(struct launcher *launcher, struct launch *launch, int zygote_fd,
                         struct error *err)
{
    if (zygote_fd >= 0) {
        launcher->forked = forked_init_start(launch->pool_env->loop, zygote_fd, &launch->spawn,
                                             on_child_exit, launcher, err);
        return launcher->forked ? 0 : -ECHILD;
    }
    int result = launcher->spec->runtime->launch(launcher->runtime_state, launch, err);
    launcher->child = result < 0 ? NULL : launch->child;
    return result;
}

static int start(struct launcher *launcher, const struct launcher_request *request, int *guest_fd,
                 struct error *err)
{
    const struct pool_env *pool_env = request->pool_env;
    int stream[2] = {-1, -1};
    int errors[2] = {-1, -1};
    bool opened = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream) == 0 &&
                  pipe2(errors, O_CLOEXEC) == 0;
    autoclose int our_stream = stream[0];
    autoclose int our_errors = errors[0];
    autoclose int their_stream = stream[1];
    autoclose int their_errors = errors[1];
    if (!opened)
        return error_errno(err, "cannot make the sandbox's pipes");

    struct launch launch = {
        .pool_env = pool_env,
        .spec = launcher->spec,
        .paths = request->paths,
        .name = launcher->name,
        .is_zygote = request->is_zygote,
        .spawn = {.fds = {their_stream, their_stream, their_errors, request->bytecode_fd},
                  .fd_count = request->bytecode_fd < 0 ? 3 : 4},
        .exited = on_child_exit,
        .kill = kill_child,
        .context = launcher,
    };
    if (launcher->cgroup)
        cgroup_join_files(launcher->cgroup, &launch.spawn.cgroups);
    int result = start_process(launcher, &launch, request->zygote_fd, err);
    spawn_free(&launch.spawn);
    if (result < 0)
        return result;

    launcher->stderr_fd = mem_take_fd(&our_errors);
    launcher->stderr_stream = stream_new(pool_env->loop, launcher->stderr_fd, &launcher->output,
                                         &output_handlers, launcher);
    *guest_fd = mem_take_fd(&our_stream);
    return 0;
}

struct launcher *launcher_start(const struct launcher_request *request, int *guest_fd,
                                struct error *err)
{
    const struct pool_env *pool_env = request->pool_env;
    struct spec *spec = request->spec;
    struct launcher *launcher = mem_alloc(sizeof *launcher);
    *launcher = (struct launcher){
        .spec = spec_ref(spec),
        .runtime_state = request->runtime_state,
        .name = mem_strdup(request->name),
        .status = -1,
        .timer = timer_new(pool_env->loop, on_timer, launcher),
        .notify = request->exited,
        .context = request->context,
    };
    bool limited = pool_env->cgroups && !spec->runtime->has_engine && !request->is_zygote;
    if (limited)
        launcher->cgroup = cgroup_new(pool_env->cgroups, launcher->name, spec, err);
    if ((!limited || launcher->cgroup) && start(launcher, request, guest_fd, err) == 0)
        return launcher;
    if (spec->runtime->remove)
        spec->runtime->remove(request->runtime_state, spec, request->name, true);
    /* A process that was started and killed may have left children in the cgroup. */
    launcher->ending = LAUNCHER_BROKEN;
    launcher->notify = NULL;
    on_timer(launcher);
    return NULL;
}

pid_t launcher_init_pid(const struct launcher *launcher)
{
    if (launcher->forked)
        return forked_init_pid(launcher->forked);
    if (!launcher->child || launcher->spec->runtime->has_engine)
        return 0;
    pid_t pid = child_pid(launcher->child);
    autofree char *path = mem_printf("/proc/%d/task/%d/children", pid, pid);
    autobuf struct buf children = {0};
    file_read(path, 4 * KIB, &children);
    return (pid_t)strtol(buf_text(&children), NULL, 10);
}

const struct cgroup *launcher_cgroup(const struct launcher *launcher)
{
    return launcher->cgroup;
}

static const char *output(struct launcher *launcher)
{
    buf_read(&launcher->output, launcher->stderr_fd, 64 * KIB);
    on_output(launcher);
    buf_trim(&launcher->output);
    return buf_text(&launcher->output);
}

void launcher_forget_output(struct launcher *launcher)
{
    output(launcher);
    buf_truncate(&launcher->output, 0);
}

const char *launcher_last_line(struct launcher *launcher)
{
    const char *text = output(launcher);
    const char *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

char *launcher_explain(struct launcher *launcher)
{
    const struct spec *spec = launcher->spec;
    if (launcher->cgroup && cgroup_counters(launcher->cgroup).oom_kills > 0)
        return mem_printf("it ran out of memory while starting; raise limits.memory from %s",
                          units_size(spec->memory).text);
    if (spec->runtime->explain)
        return spec->runtime->explain(launcher->runtime_state, spec, output(launcher),
                                      launcher->status);
    return mem_strdup(output(launcher));
}

void launcher_end(struct launcher *launcher, enum launcher_ending ending,
                  void (*gone)(void *context), void *context)
{
    launcher->ending = ending;
    launcher->notify = gone;
    launcher->context = context;
    if (ending == LAUNCHER_BROKEN)
        remove_from_engine(launcher);
    /* Left to exit by itself, a launcher reaps its own child and tidies its engine's state. */
    bool may_exit_itself =
        is_running(launcher) && (ending != LAUNCHER_BROKEN || launcher->spec->runtime->remove);
    timer_start(launcher->timer, may_exit_itself ? EXIT_GRACE : 0);
}
