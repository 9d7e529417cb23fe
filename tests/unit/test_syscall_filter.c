/* Interprets the seccomp filter, so that an emulator can check it for its own architecture. The
 * numbers come from the kernel's headers, and not from the library that made the filter. */
#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "pool/syscall_filter.h"

#if defined __x86_64__
#define OWN_ABI    AUDIT_ARCH_X86_64
#define NARROW_ABI AUDIT_ARCH_I386
#elif defined __aarch64__
#define OWN_ABI    AUDIT_ARCH_AARCH64
#define NARROW_ABI AUDIT_ARCH_ARM
#endif

#ifdef OWN_ABI

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

#define CALLS_MAX  512
#define UPPER_HALF (1ULL << 32) /* which the kernel drops from an int */
#define PASSES     0

struct example {
    int error;
    int number;
    uint64_t arguments[4];
};

/* The errno that the filter gives a call, or PASSES. */
static int verdict(bool writes_to_host, const struct seccomp_data *call)
{
    const struct buf *program = syscall_filter_program(writes_to_host, NULL);
    if (!program)
        cr_assert_fail("there is no filter");
    uint32_t value = 0;
    struct sock_filter step;
    for (size_t at = 0; (at + 1) * sizeof step <= program->length; at++) {
        memcpy(&step, buf_text(program) + at * sizeof step, sizeof step);
        switch (step.code) {
        case BPF_LD | BPF_W | BPF_ABS:
            memcpy(&value, (const char *)call + step.k, sizeof value);
            break;
        case BPF_ALU | BPF_AND:
            value &= step.k;
            break;
        case BPF_JMP | BPF_JA:
            at += step.k;
            break;
        case BPF_JMP | BPF_JEQ:
            at += value == step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGT:
            at += value > step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGE:
            at += value >= step.k ? step.jt : step.jf;
            break;
        case BPF_RET:
            if (step.k != SECCOMP_RET_ALLOW &&
                (step.k <= SECCOMP_RET_ERRNO || step.k > SECCOMP_RET_ERRNO + SECCOMP_RET_DATA))
                cr_assert_fail("call %d gets the action %#x", call->nr, step.k);
            return (int)(step.k & SECCOMP_RET_DATA);
        default:
            cr_assert_fail("unknown instruction %#x", step.code);
        }
    }
    cr_assert_fail("call %d runs off the end of the filter", call->nr);
    return -1;
}

static void expect(bool writes_to_host, uint32_t abi, struct example example)
{
    struct seccomp_data call = {.nr = example.number, .arch = abi};
    memcpy(call.args, example.arguments, sizeof example.arguments);
    int error = verdict(writes_to_host, &call);
    if (error != example.error)
        cr_expect_fail("call %d (%#llx, %#llx, %#llx, %#llx) gives %d and not %d", call.nr,
                       call.args[0], call.args[1], call.args[2], call.args[3], error,
                       example.error);
}

static void expect_always(uint32_t abi, struct example example)
{
    expect(false, abi, example);
    expect(true, abi, example);
}

Test(syscall_filter, refuses_these_calls_outright_and_no_others)
{
    /* clang-format off */
    static const int forbidden[] = {
        SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree,
        SYS_move_mount, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr,
        SYS_open_by_handle_at, SYS_name_to_handle_at, SYS_ptrace, SYS_process_vm_readv,
        SYS_process_vm_writev, SYS_process_madvise, SYS_pidfd_getfd, SYS_kcmp, SYS_add_key,
        SYS_keyctl, SYS_request_key, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd,
        SYS_fanotify_init, SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load,
        SYS_kexec_file_load, SYS_reboot, SYS_swapon, SYS_swapoff, SYS_acct, SYS_quotactl,
        SYS_quotactl_fd, SYS_syslog, SYS_settimeofday, SYS_clock_settime, SYS_clock_adjtime,
        SYS_vhangup,
#ifdef __x86_64__
        SYS_modify_ldt, SYS_iopl, SYS_ioperm,
#endif
    };
    /* clang-format on */
    int errors[CALLS_MAX] = {[SYS_clone3] = ENOSYS,
                             [SYS_io_uring_setup] = ENOSYS,
                             [SYS_io_uring_enter] = ENOSYS,
                             [SYS_io_uring_register] = ENOSYS};
    for (size_t i = 0; i < COUNT_OF(forbidden); i++)
        errors[forbidden[i]] = EPERM;

    for (int number = 0; number < CALLS_MAX; number++) {
        expect(false, OWN_ABI, (struct example){errors[number], number});
        int with_host_folder = number == SYS_openat2 ? ENOSYS : errors[number];
        expect(true, OWN_ABI, (struct example){with_host_folder, number});
    }
}

Test(syscall_filter, judges_others_by_their_arguments)
{
    static const struct example examples[] = {
        {PASSES, SYS_clone, {SIGCHLD}},
        {PASSES, SYS_clone, {CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD}},
        {EPERM, SYS_clone, {CLONE_NEWUSER | SIGCHLD}},
        {PASSES, SYS_ioctl, {0, TIOCGWINSZ}},
        {PASSES, SYS_ioctl, {0, TIOCSCTTY}},
        {EPERM, SYS_ioctl, {0, TIOCSTI}},
        {EPERM, SYS_ioctl, {0, UPPER_HALF | TIOCSTI}},
        {EPERM, SYS_ioctl, {0, TIOCLINUX}},
        {PASSES, SYS_fcntl, {0, F_SETLK}},
        {EACCES, SYS_fcntl, {0, F_SETLEASE}},
        {EACCES, SYS_fcntl, {0, UPPER_HALF | F_SETLEASE}},
        {PASSES, SYS_setpriority, {PRIO_PROCESS, 2}},
        {EPERM, SYS_setpriority, {PRIO_PROCESS, 1}},
        {EPERM, SYS_setpriority, {PRIO_USER, 0}},
        {PASSES, SYS_ioprio_set, {1, 2}},
        {EPERM, SYS_ioprio_set, {1, 1}},
        {EPERM, SYS_ioprio_set, {3, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        expect_always(OWN_ABI, examples[i]);

    static const int aimed[] = {SYS_prlimit64,      SYS_sched_setaffinity, SYS_sched_setscheduler,
                                SYS_sched_setparam, SYS_sched_setattr,     SYS_migrate_pages,
                                SYS_move_pages};
    for (size_t i = 0; i < COUNT_OF(aimed); i++) {
        expect_always(OWN_ABI, (struct example){EPERM, aimed[i], {1}});
        expect_always(OWN_ABI, (struct example){EPERM, aimed[i], {UPPER_HALF | 1}});
        expect_always(OWN_ABI, (struct example){PASSES, aimed[i], {2}});
    }
}

Test(syscall_filter, leaves_four_families_of_sockets)
{
    for (uint64_t family = AF_UNIX; family <= AF_MAX; family++) {
        bool common =
            family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
        int error = common ? PASSES : EAFNOSUPPORT;
        expect_always(OWN_ABI, (struct example){error, SYS_socket, {family}});
        expect_always(OWN_ABI, (struct example){error, SYS_socketpair, {family}});
        expect_always(OWN_ABI, (struct example){EAFNOSUPPORT, SYS_socket, {UPPER_HALF | family}});
    }
}

Test(syscall_filter, keeps_set_id_files_out_of_a_host_folder)
{
    static const uint64_t modes[] = {0755, S_ISVTX | 0777, S_ISUID | 0755, S_ISGID | 0755};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        uint64_t mode = modes[i];
        int error = mode & (S_ISUID | S_ISGID) ? EPERM : PASSES;
        struct example examples[] = {
            {error, SYS_fchmod, {0, mode}},
            {error, SYS_fchmodat, {0, 0, mode}},
            {error, SYS_fchmodat2, {0, 0, mode}},
            {error, SYS_mknodat, {0, 0, S_IFREG | mode}},
            {error, SYS_openat, {0, 0, O_WRONLY | O_CREAT, mode}},
            {error, SYS_openat, {0, 0, O_WRONLY | O_TMPFILE, mode}},
            {PASSES, SYS_openat, {0, 0, O_DIRECTORY, mode}},
#ifdef SYS_open
            {error, SYS_chmod, {0, mode}},
            {error, SYS_creat, {0, mode}},
            {error, SYS_mknod, {0, S_IFREG | mode}},
            {error, SYS_open, {0, O_WRONLY | O_CREAT, mode}},
            {error, SYS_open, {0, O_WRONLY | O_TMPFILE, mode}},
            {PASSES, SYS_open, {0, O_DIRECTORY, mode}},
#endif
        };
        for (size_t j = 0; j < COUNT_OF(examples); j++) {
            expect(true, OWN_ABI, examples[j]);
            examples[j].error = PASSES;
            expect(false, OWN_ABI, examples[j]);
        }
    }
}

Test(syscall_filter, refuses_every_call_of_the_32_bit_abis)
{
    for (int number = 0; number < 2 * CALLS_MAX; number++) {
        expect_always(NARROW_ABI, (struct example){ENOSYS, number});
#ifdef __x86_64__
        expect_always(OWN_ABI, (struct example){ENOSYS, __X32_SYSCALL_BIT | number});
#endif
    }
}

#endif
