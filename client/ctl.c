#include <signal.h>

#include "client/verb.h"

extern const struct verb approvals_verb, audit_verb, config_verb, doctor_verb, exec_verb, help_verb,
    install_verb, kb_verb, kill_verb, reload_verb, run_verb, servers_verb, sessions_verb,
    status_verb, stop_verb, top_verb;

static const struct verb *const verbs[] = {
    &run_verb,    &exec_verb,      &status_verb,  &sessions_verb, &top_verb,    &kill_verb,
    &audit_verb,  &approvals_verb, &servers_verb, &kb_verb,       &config_verb, &install_verb,
    &doctor_verb, &reload_verb,    &stop_verb,    &help_verb,     NULL,
};

static const struct term guesses[] = {
    {"logs", "audit"},
    {"ps", "sessions"},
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
    {"125", "run, exec: it could not run to its end; otherwise they exit as the code did"},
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
