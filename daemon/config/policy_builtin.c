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
static const char *const sources[] = {
    "\\brm" GAP WORDS "(-[a-zA-Z]*[rR][a-zA-Z]*|--recursive)" END,
    "^" COMMAND,
    "[;&|(\"'\\n]" COMMAND,
    GIT "(reset" GAP WORDS "--hard"
        "|clean" GAP WORDS "(-[a-zA-Z]*f|--force)"
        "|(restore|filter-branch)" END
        "|checkout" GAP WORDS "(--|\\.|-f|--force|HEAD" GAP "[^\\s\"',;&|]+)" END
        "|push" GAP WORDS "(-f" END "|--force|\\+\\w)"
        "|branch" GAP WORDS "-D" END
        "|stash" GAP "(drop|clear))",
    "\\bfind" GAP "[^;&|]*(-delete\\b|-exec(dir)?" GAP "[\\w/]*\\brm" END ")",
    "\\bxargs" GAP WORDS "[\\w/]*\\brm" END,
    "\\brsync" GAP WORDS "--delete",
    "\\bdd" GAP WORDS "of=",
    "\\b(rmtree|removedirs)\\s*\\(",
};
/* clang-format on */

/* The patterns are kept apart because each alone can skip to its first letter. */
const struct pattern *const *policy_builtin_pattern(void)
{
    static const struct pattern *commands[COUNT_OF(sources) + 1];
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (!commands[i] && !(commands[i] = pattern_new(sources[i], NULL)))
            abort();
    return commands;
}
