#include "pool/syscall_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"

#define INIT_PID        1
#define IOPRIO_WHO_USER 3

/* The kernel reads these arguments as int, so a rule must ignore their upper 32 bits. */
#define IS(n, value)                                                                               \
    {                                                                                              \
        n, SCMP_CMP_MASKED_EQ, 0xFFFFFFFF, value                                                   \
    }
#define HAS(n, bits)                                                                               \
    {                                                                                              \
        n, SCMP_CMP_MASKED_EQ, bits, bits                                                          \
    }
#define OVER(n, most)                                                                              \
    {                                                                                              \
        n, SCMP_CMP_GT, most, 0                                                                    \
    }

struct rule {
    const char *names;
    int error;
    struct scmp_arg_cmp when[2]; /* all must hold; none means always */
};

/* clang-format off */
static const struct rule always[] = {
    /* A new user namespace brings capabilities, and with them much of the kernel, within reach. */
    {"unshare setns", EPERM, {{0}}},
    {"clone", EPERM, {HAS(0, CLONE_NEWUSER)}},
    /* Its flags are in memory, where a filter cannot see them. On ENOSYS libc uses clone. */
    {"clone3", ENOSYS, {{0}}},
    /* The sandbox's mounts must not change. */
    {"mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick "
     "mount_setattr", EPERM, {{0}}},
    /* A handle names a file without going through those mounts. */
    {"open_by_handle_at name_to_handle_at", EPERM, {{0}}},
    /* Reading or controlling another process, which could be another call's. */
    {"ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp", EPERM, {{0}}},
    /* Key rings are not namespaced: they would show the keys of the user who runs the daemon. */
    {"add_key keyctl request_key", EPERM, {{0}}},
    /* Large interfaces with a history of privilege escalation, which scripts do not need. */
    {"bpf perf_event_open userfaultfd modify_ldt fanotify_init", EPERM, {{0}}},
    /* The same, and its operations are not seen by this filter. On ENOSYS libraries use epoll. */
    {"io_uring_setup io_uring_enter io_uring_register", ENOSYS, {{0}}},
    /* These act on the whole machine. They also need capabilities, so this is a second defence. */
    {"init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct "
     "quotactl quotactl_fd syslog settimeofday clock_settime clock_adjtime iopl ioperm vhangup",
     EPERM, {{0}}},
    /* Typing into a terminal, should one ever be within reach. */
    {"ioctl", EPERM, {IS(1, TIOCSTI)}},
    {"ioctl", EPERM, {IS(1, TIOCLINUX)}},
    /* A lease on a file that the host or another sandbox also has would make their open() wait. */
    {"fcntl fcntl64", EACCES, {IS(1, F_SETLEASE)}},
    /* Families past netlink are rarely audited, and vsock ignores network namespaces. The rarer
     * ones below it are refused in add_socket_families(). */
    {"socket socketpair", EAFNOSUPPORT, {OVER(0, AF_NETLINK)}},
    /* Code runs under init's uid, and could otherwise starve the process that has to stop it. */
    {"prlimit64 sched_setaffinity sched_setscheduler sched_setparam sched_setattr migrate_pages "
     "move_pages", EPERM, {IS(0, INIT_PID)}},
    {"setpriority ioprio_set", EPERM, {IS(1, INIT_PID)}},
    {"setpriority", EPERM, {IS(0, PRIO_USER)}},
    {"ioprio_set", EPERM, {IS(0, IOPRIO_WHO_USER)}},
};

/* A set-id file left in a host folder would run with its owner's rights outside the sandbox. */
#define REFUSE_MODE(bit)                                                                           \
    {"chmod fchmod creat mknod", EPERM, {HAS(1, bit)}},                                            \
    {"fchmodat fchmodat2 mknodat", EPERM, {HAS(2, bit)}},                                          \
    {"open", EPERM, {HAS(1, O_CREAT), HAS(2, bit)}},                                               \
    {"open", EPERM, {HAS(1, O_TMPFILE), HAS(2, bit)}},                                             \
    {"openat", EPERM, {HAS(2, O_CREAT), HAS(3, bit)}},                                             \
    {"openat", EPERM, {HAS(2, O_TMPFILE), HAS(3, bit)}}

static const struct rule with_host_folder[] = {
    REFUSE_MODE(S_ISUID),
    REFUSE_MODE(S_ISGID),
    /* Its mode is in memory. On ENOSYS its users fall back to openat. */
    {"openat2", ENOSYS, {{0}}},
};
/* clang-format on */

static int add_rule(scmp_filter_ctx filter, const struct rule *rule, struct error *err)
{
    unsigned conditions = (rule->when[0].op != 0) + (rule->when[1].op != 0);
    autostrv struct strv names = {0};
    strv_split(&names, rule->names, " ");
    STRV_FOREACH (name, &names) {
        int number = seccomp_syscall_resolve_name(name);
        /* Older libraries lack this name. Calls that new have one number on every architecture. */
        if (number == __NR_SCMP_ERROR && text_equal(name, "fchmodat2"))
            number = 452;
        if (number == __NR_SCMP_ERROR)
            return error_set(err, ENOSYS, "libseccomp does not know the system call %s; upgrade it",
                             name);
        /* The library leaves out a call that this architecture lacks. */
        errno = -seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(rule->error), number, conditions,
                                        rule->when);
        if (errno)
            return error_errno(err, "cannot add the seccomp rule for %s", name);
    }
    return 0;
}

static int add_rules(scmp_filter_ctx filter, const struct rule *rules, size_t count,
                     struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = add_rule(filter, &rules[i], err);
    return result;
}

static int add_socket_families(scmp_filter_ctx filter, struct error *err)
{
    int result = 0;
    for (unsigned family = AF_INET + 1; family < AF_NETLINK && result == 0; family++) {
        struct rule rule = {"socket socketpair", EAFNOSUPPORT, {IS(0, family)}};
        result = family == AF_INET6 ? 0 : add_rule(filter, &rule, err);
    }
    return result;
}

static int compile(bool writes_to_host, struct buf *program, struct error *err)
{
    autoclose int fd = file_in_memory("", 0);
    scmp_filter_ctx filter = fd < 0 ? NULL : seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return error_set(err, EIO, "cannot start on the seccomp filter: %s",
                         strerror(fd < 0 ? -fd : ENOMEM));
    /* The rules know this architecture's numbers only, so another's calls all fail. */
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    if (result < 0)
        error_set(err, -result, "cannot close the seccomp filter to other architectures");
    /* A tree of comparisons, where the library can make one. The kernel runs the filter for every
     * call number as it is installed, and a list makes that slow. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    if (result == 0)
        result = add_rules(filter, always, COUNT_OF(always), err);
    if (result == 0)
        result = add_socket_families(filter, err);
    if (result == 0 && writes_to_host)
        result = add_rules(filter, with_host_folder, COUNT_OF(with_host_folder), err);
    if (result == 0 && (seccomp_export_bpf(filter, fd) < 0 || lseek(fd, 0, SEEK_SET) < 0 ||
                        buf_read(program, fd, 64 * KIB) <= 0))
        result = error_set(err, EIO, "cannot compile the seccomp filter");
    seccomp_release(filter);
    return result;
}

const struct buf *syscall_filter_program(bool writes_to_host, struct error *err)
{
    static struct buf programs[2];
    struct buf *program = &programs[writes_to_host];
    return program->length || compile(writes_to_host, program, err) == 0 ? program : NULL;
}

int syscall_filter_open(bool writes_to_host, struct error *err)
{
    const struct buf *program = syscall_filter_program(writes_to_host, err);
    if (!program)
        return -EIO;
    int result = file_in_memory(buf_text(program), program->length);
    return result < 0
               ? error_set(err, -result, "cannot pass on the seccomp filter: %s", strerror(-result))
               : result;
}
