#include "client/attach/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static int ends[2];

static void on_signal(int number)
{
    int saved = errno;
    unsigned char byte = (unsigned char)number;
    ssize_t ignored = write(ends[1], &byte, 1);
    (void)ignored;
    errno = saved;
}

int signals_catch(const int *numbers, struct error *err)
{
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "cannot make a pipe");
    for (; *numbers; numbers++) {
        struct sigaction before;
        sigaction(*numbers, NULL, &before);
        if (*numbers != SIGHUP || before.sa_handler != SIG_IGN) /* as nohup leaves it */
            sigaction(*numbers, &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
    return ends[0];
}

int signals_next(void)
{
    unsigned char byte;
    return read(ends[0], &byte, 1) == 1 ? byte : 0;
}

void signals_suspend(void)
{
    struct sigaction ours;
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(SIGTSTP);
    sigaction(SIGTSTP, &ours, NULL);
    raise(SIGCONT); /* the kernel stops no process that has no shell to continue it */
}
