#include "client/attach/shell.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/attach/console.h"
#include "client/attach/signals.h"
#include "proto/attach.h"

struct shell {
    struct attachment *attachment;
    struct console console;
    int signals;
    bool has_started;
    size_t keys_allowed;
    struct line unshown; /* the rest of a block; nothing more is received until it is shown */
};

static void send_size(struct shell *shell)
{
    attachment_notify(shell->attachment, ATTACH_RESIZE, console_size());
}

/* Returns the number of one that ends the program, or 0. */
static int take_signals(struct shell *shell)
{
    bool suspends = false;
    bool continues = false;
    for (int number; (number = signals_next());) {
        if (number != SIGWINCH && number != SIGTSTP && number != SIGCONT)
            return number;
        suspends |= number == SIGTSTP;
        continues |= number == SIGCONT;
    }
    if (suspends) {
        console_restore(&shell->console);
        signals_suspend();
    } else if (continues && shell->has_started) {
        console_take(&shell->console);
    }
    send_size(shell);
    return 0;
}

/* Returns SIGHUP if the terminal has gone, or else 0. */
static int send_keys(struct shell *shell)
{
    char keys[ATTACH_KEYS_GRANT];
    ssize_t count = read(STDIN_FILENO, keys, MIN(sizeof keys, shell->keys_allowed));
    if (count <= 0)
        return count < 0 && (errno == EINTR || errno == EAGAIN) ? 0 : SIGHUP;
    shell->keys_allowed -= (size_t)count;
    attachment_send(shell->attachment, keys, (size_t)count);
    return 0;
}

/* The terminal is left alone until the shell has started, so that Ctrl-C ends the wait for it. */
static int receive(struct shell *shell, struct error *err)
{
    struct attachment *attachment = shell->attachment;
    struct line block;
    int result = 0;
    while (!shell->unshown.length && (result = attachment_next(attachment, &block, err)) > 0)
        shell->unshown = block;
    if (attachment->grants && !shell->has_started) {
        shell->has_started = true;
        console_take(&shell->console);
        send_size(shell);
    }
    shell->keys_allowed += attachment->grants * ATTACH_KEYS_GRANT;
    attachment->grants = 0;
    return MIN(result, 0);
}

static int show(struct shell *shell, struct error *err)
{
    ssize_t count = console_show(&shell->console, shell->unshown.text, shell->unshown.length);
    if (count < 0)
        return error_errno(err, "cannot write to the terminal");
    shell->unshown.text += count;
    shell->unshown.length -= (size_t)count;
    return 0;
}

/* Returns as shell_relay() does, but 0 also to go on. */
static int turn(struct shell *shell, struct error *err)
{
    enum {
        SIGNALS,
        KEYS,
        SCREEN,
        DAEMON
    };
    struct pollfd fds[] = {
        [SIGNALS] = {shell->signals, POLLIN, 0},
        [KEYS] = {shell->keys_allowed ? STDIN_FILENO : -1, POLLIN, 0},
        [SCREEN] = {shell->unshown.length ? STDOUT_FILENO : -1, POLLOUT, 0},
        [DAEMON] = attachment_pollfd(shell->attachment),
    };
    if (shell->unshown.length)
        fds[DAEMON].fd = -1;
    if (poll(fds, COUNT_OF(fds), -1) < 0)
        return errno == EINTR ? 0 : error_errno(err, "cannot wait for the terminal");
    if (fds[SIGNALS].revents)
        return take_signals(shell);
    int result = fds[KEYS].revents ? send_keys(shell) : 0;
    if (result == 0 && fds[SCREEN].revents)
        result = show(shell, err);
    if (result == 0)
        result = attachment_transfer(shell->attachment, fds[DAEMON].revents, err);
    return result ? result : receive(shell, err);
}

int shell_relay(struct attachment *attachment, struct error *err)
{
    static const int numbers[] = {SIGWINCH, SIGTSTP, SIGCONT, SIGHUP,  SIGINT,  SIGQUIT,
                                  SIGTERM,  SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, 0};
    struct shell shell = {.attachment = attachment, .signals = signals_catch(numbers, err)};
    int result = MIN(shell.signals, 0);
    while (result == 0 && !attachment->result)
        result = turn(&shell, err);
    console_restore(&shell.console);
    return result;
}
