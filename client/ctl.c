#include <signal.h>

#include "client/verb.h"
#include "client/verb_list.h" /* made by meson.build */

#define VERB(name) extern const struct verb name##_verb;
VERB_LIST
#undef VERB

#define VERB(name) &name##_verb,
static const struct verb *const verbs[] = {VERB_LIST NULL};

static const struct term guesses[] = {
    {"logs", "audit"},
    {"port-forward", "forward"},
    {"uninstall", "install CLIENT --remove"},
    {"version", "--version"},
    {0},
};

static const struct term statuses[] = {
    {"0", "done"},
    {"1", "failed"},
    {"2", "bad usage"},
    {"3", "no daemon is running"},
    {"124", "run, exec: the code timed out"},
    {"125", "run, exec, shell: it could not run to its end; otherwise they exit as the code did"},
    {0},
};

const struct program ctl_program = {
    .self =
        {
            .name = "sandboxctl",
            .summary = "Run code in sandboxes, review what agents ran, and manage sandboxd",
            .details = "Verbs that need a sandbox start the daemon if none is running.\n"
                       "`sandboxctl help VERB` has each verb's options and examples.\n",
            .words = "VERB",
            .options = (const struct option_row[]){OPTION_VERSION, {0}},
            .examples = "  sandboxctl doctor\n"
                        "  sandboxctl install claude-code\n"
                        "  sandboxctl run -c 'print(6*7)'\n"
                        "  sandboxctl audit --since 2h\n",
        },
    .verbs = verbs,
    .guesses = guesses,
    .section = 1,
    .statuses = statuses,
};

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    return program_main(&ctl_program, argv);
}
