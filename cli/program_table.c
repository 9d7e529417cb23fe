#include "cli/program_table.h"

#include "base/text.h"
#include "cli/suggest.h"

const struct term program_variables[] = {
    {"SANDBOXD_CONFIG", "the config file (~/.config/sandboxd/config.json)"},
    {"SANDBOXD_STATE_DIR", "the folder for the audit and the log (~/.local/state/sandboxd)"},
    {"SANDBOXD_SOCKET", "the daemon's socket (sandboxd/sandboxd.sock in XDG_RUNTIME_DIR)"},
    {"MCP_BRIDGE_LOG_LEVEL", "how much the daemon logs: debug, info, warning or error"},
    {0},
};

const struct verb *program_find_verb(const struct program *program, const char *name,
                                     struct error *err)
{
    autostrv struct strv known = {0};
    for (const struct verb *const *verb = program->verbs; *verb; verb++) {
        if (text_equal(name, (*verb)->name))
            return *verb;
        STRV_ADD(&known, (*verb)->name);
    }
    const struct term *guess = program->guesses;
    while (guess->name && !text_equal(name, guess->name))
        guess++;
    if (guess->name)
        suggest_one("verb", name, guess->meaning, err);
    else
        suggest_instead("verb", name, &known, err);
    return NULL;
}

const struct action_row *program_find_action(const struct verb *verb, const char *name,
                                             struct error *err)
{
    autostrv struct strv known = {0};
    for (const struct action_row *action = verb->actions; action->name; action++) {
        if (text_equal(name, action->name))
            return action;
        if (action->help)
            STRV_ADD(&known, action->name);
    }
    suggest_instead(verb->words ? verb->words : "action", name, &known, err);
    return NULL;
}

char *program_command(const struct program *program, const struct verb *verb)
{
    return verb == &program->self ? mem_strdup(verb->name)
                                  : mem_printf("%s %s", program->self.name, verb->name);
}
