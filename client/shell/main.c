/* This program starts twice for each of an agent's commands. It is apart from sandboxctl, whose
 * libraries would double the time that this takes. */
#include <signal.h>

#include "client/hook/line.h"
#include "client/verb.h"

extern const struct verb hook_verb;
extern const struct verb run_verb;

static const struct verb *const verbs[] = {&hook_verb, &run_verb, NULL};

static const struct term statuses[] = {
    {"0", "hook: its answer is on standard output"},
    {"2", "bad usage; hook: the command must not run"},
    {"124", "run: the command timed out"},
    {"125", "run: it could not run to its end; otherwise it exits as the command did"},
    {0},
};

static const struct program program = {
    .self =
        {
            .name = LINE_PROGRAM,
            .summary = "Send a coding agent's own shell commands through sandboxd",
            .details =
                "A client runs this, once `sandboxctl install CLIENT --shell` has set it up.\n",
            .words = "VERB",
            .options = (const struct option_row[]){OPTION_VERSION, {0}},
            .examples = "  sandbox-shell run --project -- 'make && make test'\n",
        },
    .verbs = verbs,
    .section = 1,
    .statuses = statuses,
};

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    return program_main(&program, argv);
}
