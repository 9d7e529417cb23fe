#include <criterion/criterion.h>

#include "folder/git.h"

Test(git_config, what_git_writes_for_a_clone_is_harmless)
{
    cr_assert(git_config_is_harmless("[core]\n\tbare = false\n\tworktree = ../../../a # note\n"
                                     "[remote \"o\\\"\"]\n\turl = \"https://example.com/a\"\n"
                                     "[branch \"main\"]\r\n\tRemote = o\r\n",
                                     3));
}

Test(git_config, anything_that_runs_or_is_not_understood_is_not)
{
    static const char *const texts[] = {
        "[core]\nfsmonitor = x",
        "[core] pager = x",
        "[include]\npath = x",
        "[core]\nworktree = ../../../../x",
        "[remote \"o\"]\nurl = ext:\\\n:x",
        "[remote \"o\"]\nurl = ext:\\\r\n:x",
        "[submodule \"a\"]\nupdate = !x",
        "[user\nname = a",
        "x",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        cr_expect_not(git_config_is_harmless(texts[i], 3), "%s", texts[i]);
}

Test(git_config, paths_are_found)
{
    autostrv struct strv hooks = {0};
    autostrv struct strv includes = {0};
    git_config_paths("[Core]\nhooksPath = \"my hooks\" ; note\n[includeIf \"gitdir:/\"]\npath=../a",
                     &hooks, &includes);
    cr_assert(hooks.count == 1 && strv_contains(&hooks, "my hooks"));
    cr_assert(includes.count == 1 && strv_contains(&includes, "../a"));
}
