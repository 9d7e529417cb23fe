#include "daemon/destructive.h"

#include <stdlib.h>

/* Commands stand in shell lines and in Python's strings and lists, so quotes and commas are gaps.
 */
#define GAP   "([ \\t\"']|,\\s*|\\\\\\n)+"
#define WORDS "([^\\s;&|\"',]+" GAP ")*"
#define END   "([\\s\"',;&|)\\]]|$)"
#define FIRST "(^|[;&|(\"'\\n])\\s*(sudo\\s+)?" /* where only a command's name can stand */
#define GIT   "\\bgit" GAP "((-[cC]" GAP "[^\\s\"',]+|--[^\\s\"',]+)" GAP ")*"

/* clang-format off */
static const char destructive[] =
    "\\brm" GAP WORDS "(-[a-zA-Z]*[rR][a-zA-Z]*|--recursive)" END
    "|" FIRST "rm +(-[-a-z]+ +)*[\\w./-]*\\*"
    "|" FIRST "(shred +[-\\w./]|truncate +(-s|--size))"
    "|" GIT "(reset" GAP WORDS "--hard"
        "|clean" GAP WORDS "(-[a-zA-Z]*f|--force)"
        "|(restore|filter-branch)" END
        "|checkout" GAP WORDS "(--|\\.|-f|--force|HEAD" GAP "[^\\s\"',;&|]+)" END
        "|push" GAP WORDS "(-f" END "|--force|\\+\\w)"
        "|branch" GAP WORDS "-D" END
        "|stash" GAP "(drop|clear))"
    "|\\bfind" GAP "[^;&|]*(-delete\\b|-exec(dir)?" GAP "[\\w/]*\\brm" END ")"
    "|\\bxargs" GAP WORDS "[\\w/]*\\brm" END
    "|\\brsync" GAP WORDS "--delete"
    "|\\bdd" GAP WORDS "of="
    "|\\b(rmtree|removedirs)\\s*\\(";
/* clang-format on */

const struct pattern *destructive_commands(void)
{
    static struct pattern *commands;
    if (!commands && !(commands = pattern_new(destructive, NULL)))
        abort();
    return commands;
}
