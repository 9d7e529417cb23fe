#include "daemon/config/policy_builtin.h"

#include <stdlib.h>

/* Commands appear in shell lines and in Python strings and lists, so quotes and commas separate
 * words.
 */
#define GAP   "([ \\t\"']|,\\s*|\\\\\\n)+"
#define WORDS "([^\\s;&|\"',]+" GAP ")*"
#define END   "([\\s\"',;&|)\\]]|$)"
#define GIT   "\\bgit" GAP "((-[cC]" GAP "[^\\s\"',]+|--[^\\s\"',]+)" GAP ")*"

/* These match only in the position of a command's name. */
#define COMMAND                                                                                    \
    "\\s*(sudo\\s+)?(rm +(-[-a-z]+ +)*[\\w./-]*\\*|shred +[-\\w./]|truncate +(-s|--size))"

/* clang-format off */
static struct builtin_command commands[] = {
    {LOSS_ELSEWHERE, GIT "push" GAP WORDS "(-f" END "|--force|\\+\\w)"},
    {LOSS_ELSEWHERE, "\\brsync" GAP WORDS "(--delete[^;&|]*:|[^\\s;&|]*:[^;&|]*--delete)"},
    {LOSS_OF_GIT_DATA, GIT "(reset" GAP WORDS "--hard"
        "|clean" GAP WORDS "(-[a-zA-Z]*f|--force)"
        "|(restore|filter-branch)" END
        "|checkout" GAP WORDS "(--|\\.|-f|--force|HEAD" GAP "[^\\s\"',;&|]+)" END
        "|branch" GAP WORDS "-D" END
        "|stash" GAP "(drop|clear))"},
    {LOSS_OF_FILES, "\\brm" GAP WORDS "(-[a-zA-Z]*[rR][a-zA-Z]*|--recursive)" END},
    {LOSS_OF_FILES, "^" COMMAND},
    {LOSS_OF_FILES, "[;&|(\"'\\n]" COMMAND},
    {LOSS_OF_FILES, "\\bfind" GAP "[^;&|]*(-delete\\b|-exec(dir)?" GAP "[\\w/]*\\brm" END ")"},
    {LOSS_OF_FILES, "\\bxargs" GAP WORDS "[\\w/]*\\brm" END},
    {LOSS_OF_FILES, "\\brsync" GAP WORDS "--delete"},
    {LOSS_OF_FILES, "\\bdd" GAP WORDS "of="},
    {LOSS_OF_FILES, "\\b(rmtree|removedirs)\\s*\\("},
    {0},
};
/* clang-format on */

/* The patterns are kept apart because each alone can skip to its first letter. */
const struct builtin_command *policy_builtin_commands(void)
{
    for (struct builtin_command *command = commands; command->source; command++)
        if (!command->pattern && !(command->pattern = pattern_new(command->source, NULL)))
            abort();
    return commands;
}
