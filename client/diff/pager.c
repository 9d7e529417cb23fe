#include "client/diff/pager.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/strv.h"
#include "base/text.h"
#include "client/complain.h"

/* spawn_start() would take the terminal from it. Returns 0 or an errno. */
static int start(const struct strv *argv, int input, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    int failure = posix_spawnp(pid, argv->items[0], &actions, NULL, argv->items, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

pid_t pager_start(void)
{
    const char *chosen = getenv("PAGER");
    autostrv struct strv argv = {0};
    strv_split(&argv, chosen ? chosen : "less", " \t");
    int ends[2];
    if (!argv.count || pipe2(ends, O_CLOEXEC) < 0)
        return 0;
    autoclose int input = ends[0];
    autoclose int output = ends[1];
    /* Quit if it fits the screen, and leave it there. Show colours whatever LESS holds. */
    setenv("LESS", "FX", 0);
    if (text_equal(basename(argv.items[0]), "less"))
        STRV_ADD(&argv, "-R");
    pid_t pid;
    int failure = start(&argv, input, &pid);
    if (failure && chosen)
        complain("cannot start %s, which PAGER names: %s", argv.items[0], strerror(failure));
    if (failure)
        return 0;
    /* Ctrl-C is the pager's: it would be left running behind the shell's prompt. */
    signal(SIGINT, SIG_IGN);
    dup2(output, STDOUT_FILENO);
    return pid;
}

void pager_wait(pid_t pager)
{
    if (!pager)
        return;
    fflush(stdout);
    clearerr(stdout);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    waitpid(pager, NULL, 0);
}
