#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

static struct rlimit original_fd_limit;

void spawn_raise_fd_limit(void)
{
    if (getrlimit(RLIMIT_NOFILE, &original_fd_limit) == 0) {
        rlim_t most = original_fd_limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    }
}

bool spawn_is_service_variable(const char *name)
{
    return text_after(name, "LISTEN_") || text_after(name, "WATCHDOG_") ||
           text_equal(name, "NOTIFY_SOCKET") || text_equal(name, "JOURNAL_STREAM");
}

/* From here to spawn_start(), everything runs between fork and exec. */

static _Noreturn void die(const char *step, const char *detail)
{
    const char *parts[] = {"cannot ", step, " ", detail, ": ", strerrordesc_np(errno), "\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i])
            file_write_all(STDERR_FILENO, parts[i], strlen(parts[i]));
    _exit(SPAWN_FAILED);
}

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Our stderr is still the parent's, not the pipe from which the parent reads the reason. */
static _Noreturn void die_unplaced(const struct spawn *spawn)
{
    if (spawn->fd_count > STDERR_FILENO && spawn->fds[STDERR_FILENO] >= 0)
        dup2(spawn->fds[STDERR_FILENO], STDERR_FILENO);
    die("pass descriptors to", spawn->argv.items[0]);
}

/* Returns the first descriptor that the program is not meant to have. */
static int place_descriptors(const struct spawn *spawn)
{
    /* Each is first copied to a higher number, since a source may be another's destination. */
    int copies[SPAWN_FDS_MAX];
    int count = spawn->fd_count < 3 ? 3 : spawn->fd_count;
    for (int n = 0; n < count; n++) {
        bool given = n < spawn->fd_count && spawn->fds[n] >= 0;
        int source = given ? spawn->fds[n] : open("/dev/null", O_RDWR | O_CLOEXEC);
        if (source < 0 || (copies[n] = fcntl(source, F_DUPFD_CLOEXEC, count)) < 0)
            die_unplaced(spawn);
    }
    for (int n = 0; n < count; n++)
        if (dup2(copies[n], n) < 0)
            die("pass descriptors to", spawn->argv.items[0]);
    return count;
}

static void close_from(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    struct rlimit limit = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    for (rlim_t fd = (rlim_t)first; fd < limit.rlim_cur; fd++)
        close((int)fd);
}

static void drop_root(const struct spawn *spawn)
{
    if (!spawn->uid || geteuid() != 0)
        return;
    /* Groups first: changing them takes the privilege that the last step gives up. */
    if (setgroups(0, NULL) < 0 || setresgid(spawn->gid, spawn->gid, spawn->gid) < 0 ||
        setresuid(spawn->uid, spawn->uid, spawn->uid) < 0)
        die("give up root for", spawn->argv.items[0]);
}

static _Noreturn void become(const struct spawn *spawn, pid_t parent, const char *apparmor)
{
    const char *program = spawn->argv.items[0];
    reset_signals();
    setsid();
    close_from(place_descriptors(spawn));
    if (original_fd_limit.rlim_cur)
        setrlimit(RLIMIT_NOFILE, &original_fd_limit);

    /* Before the exec, so that no instruction of the program runs outside its limits. */
    STRV_FOREACH (cgroup, &spawn->cgroups)
        if (file_put(cgroup, "0") < 0)
            die("join the cgroup", cgroup);
    /* Before the uid changes, which closes our own /proc folder to us. */
    if (apparmor)
        file_put("/proc/self/attr/apparmor/exec", apparmor);
    const char *failed = spawn->prepare ? spawn->prepare(spawn->prepare_context) : NULL;
    if (failed)
        die(failed, program);
    drop_root(spawn);

    /* After the uid changes, which clears the request. The parent may already be gone. */
    if (spawn->death_signal &&
        (prctl(PR_SET_PDEATHSIG, spawn->death_signal) < 0 || getppid() != parent))
        _exit(SPAWN_FAILED);
    const char *folder = spawn->folder ? spawn->folder : "/";
    if (chdir(folder) < 0)
        die("enter the folder", folder);
    execve(program, spawn->argv.items, spawn->env.items ? spawn->env.items : (char *[]){NULL});
    die("run", program);
}

pid_t spawn_start(const struct spawn *spawn, struct error *err)
{
    autofree char *apparmor = spawn->apparmor ? mem_printf("exec %s", spawn->apparmor) : NULL;
    pid_t parent = getpid();

    /* A signal must not reach the child while it still has the parent's handlers. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        become(spawn, parent, apparmor);
    if (pid < 0)
        pid = error_errno(err, "cannot start %s", spawn->argv.items[0]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

void spawn_free(struct spawn *spawn)
{
    strv_free(&spawn->argv);
    strv_free(&spawn->env);
    strv_free(&spawn->cgroups);
}
