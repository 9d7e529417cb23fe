#include "daemon/config/policy.h"
#include "tests/unit/support.h"

static struct policy *policy_of(const char *literal)
{
    autojson struct json *rules = json_literal(literal);
    struct error err;
    struct policy *policy = policy_new(rules, &err);
    cr_assert(policy, "%s", err.text);
    return policy;
}

static struct verdict judge(const struct policy *policy, const char *tool, const char *literal,
                            bool writes_to_host)
{
    autojson struct json *arguments = json_literal(literal);
    struct policy_case call = {.tool = tool_find(tool),
                               .name = tool,
                               .arguments = arguments,
                               .writes_to_host = writes_to_host};
    return policy_judge(policy, &call);
}

static enum action judge_upstream(const struct policy *policy, const char *name,
                                  const char *literal, unsigned traits)
{
    autojson struct json *arguments = json_literal(literal);
    struct tool tool = {.name = name, .traits = traits};
    struct policy_case call = {.tool = &tool, .name = name, .arguments = arguments, .inner = true};
    return policy_judge(policy, &call).action;
}

static enum action judge_in_mounted_folder(const char *command)
{
    struct policy *policy = policy_of("[]");
    autojson struct json *arguments = json_new_object();
    json_set_string(arguments, "command", command);
    struct policy_case call = {.tool = tool_find("run_command"),
                               .name = "run_command",
                               .arguments = arguments,
                               .writes_to_host = true};
    enum action action = policy_judge(policy, &call).action;
    policy_free(policy);
    return action;
}

Test(policy, the_first_rule_that_matches_decides_and_is_named)
{
    static const struct {
        const char *tool, *arguments, *rule;
        enum action action;
    } cases[] = {
        {"run_command", "{'argv':['git','status']}", "rule 1 ", ACTION_ALLOW},
        {"run_command", "{'command':'touch ran; git push'}", "rule 2 ", ACTION_DENY},
        {"run_command", "{'command':'touch ran\\nCURL\\tx'}", "rule 2 ", ACTION_DENY},
        {"run_command", "{'argv':['git','init','ran']}", "rule 2 ", ACTION_DENY},
        {"run_command", "{'command':'git init ran','cwd':'git status'}", "rule 2 ", ACTION_DENY},
        {"run_command", "{'command':'git init ran\\ngit status'}", "rule 2 ", ACTION_DENY},
        {"write_file", "{'path':'ran','content':'\\u0000secret12'}", "rule 3 ", ACTION_DENY},
    };
    struct policy *policy =
        policy_of("[{'tool':'run_command','match':'^git status\\\\b','action':'allow'},"
                  " {'tool':'run_command','match':'(?i)\\\\b(?:git|curl)\\\\s','action':'deny'},"
                  " {'tool':'*_file','match':'secret\\\\d+','action':'deny'}]");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct verdict verdict = judge(policy, cases[i].tool, cases[i].arguments, false);
        cr_assert_eq(verdict.action, cases[i].action, "%s", cases[i].arguments);
        assert_contains(verdict.rule, cases[i].rule);
    }
    struct verdict unmatched = judge(policy, "write_file", "{'path':'secret','content':''}", false);
    cr_assert(unmatched.action == ACTION_ALLOW && !unmatched.rule);
    policy_free(policy);
}

Test(policy, destructive_commands_ask_in_a_mounted_folder)
{
    static const char *const commands[] = {
        "rm -rf build",
        "cd x && rm -v -R a",
        "/bin/rm --recursive a",
        "rm *.py",
        "git reset --hard HEAD~1",
        "git -C repo clean -xfd",
        "git checkout -- .",
        "git restore .",
        "git push --force origin main",
        "git branch -D topic",
        "find . -name '*.c' -delete",
        "ls | xargs rm",
        "git reset \\\n --hard",
        "find . -exec /bin/rm {} +",
        "git checkout HEAD src/",
        "git push origin +main",
        "subprocess.run([\n  'rm',\n  '-rf',\n  'src'])",
        "dd if=/dev/zero of=data",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        cr_expect_eq(judge_in_mounted_folder(commands[i]), ACTION_ASK, "%s", commands[i]);
}

Test(policy, commands_that_only_look_destructive_are_allowed)
{
    static const char *const commands[] = {
        "rm one.txt",
        "rm my-report.txt; ls -r",
        "git reset HEAD~1",
        "git checkout -b fix",
        "git status; echo --hard",
        "grep -r form .",
        "git commit -m 'restore the tests'",
        "# truncate long names",
        "rm = s.rolling(3).mean() * 2; print(df['rm'] * 2)",
        "python3 -m pytest -rf",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        cr_expect_eq(judge_in_mounted_folder(commands[i]), ACTION_ALLOW, "%s", commands[i]);
}

Test(policy, an_upstream_call_is_not_allowed_for_just_any_of_its_arguments)
{
    struct policy *policy =
        policy_of("[{'tool':'s/*','match':'^/safe/|\\'path\\':\\'/safe/','action':'allow'},"
                  " {'action':'deny'}]");
    cr_assert_eq(judge_upstream(policy, "s/put", "{'path':'/safe/a','text':'x'}", 0), ACTION_ALLOW);
    cr_assert_eq(judge_upstream(policy, "s/put", "{'path':'/etc/a','text':'/safe/'}", 0),
                 ACTION_DENY);
    policy_free(policy);
}

Test(policy, a_rule_for_our_own_tools_does_not_reach_an_upstreams)
{
    struct policy *policy = policy_of("[{'tool':'*_file','action':'allow'}]");
    cr_assert_eq(judge_upstream(policy, "db/drop_file", "{}", TOOL_DESTRUCTIVE), ACTION_ASK);
    cr_assert_eq(judge_upstream(policy, "db/select", "{}", 0), ACTION_ALLOW);
    policy_free(policy);
}

Test(policy, a_bad_rule_is_named)
{
    static const char *const cases[][2] = {
        {"{'tool':'run_comand','action':'deny'}", "did you mean \"run_command\""},
        {"{'tool':'run_comand*','action':'deny'}", "matches no tool"},
        {"{'tol':'*','action':'deny'}", "did you mean \"tool\""},
        {"{'action':'dney'}", "did you mean \"deny\""},
        {"{'tool':'*'}", "action: is missing"},
        {"{'match':'a(','action':'deny'}", "not a regular expression"},
        {"{'match':'a(?=b)','action':'deny'}", "look-around"},
        {"'deny'", "must be an object"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autojson struct json *rules = json_literal("[{'action':'allow'}]");
        json_append(rules, json_literal(cases[i][0]));
        struct error err;
        cr_assert_null(policy_new(rules, &err), "%s", cases[i][0]);
        assert_contains(err.text, "rule 2");
        assert_contains(err.text, cases[i][1]);
    }
}

Test(policy, trusting_undo_leaves_only_what_it_cannot_take_back_to_ask_about)
{
    static const struct {
        const char *command;
        enum action action;
        enum loss undoable;
    } cases[] = {
        {"ls", ACTION_ALLOW, LOSS_NONE},
        {"rm -rf build", ACTION_ALLOW, LOSS_OF_FILES},
        {"rsync -a --delete a/ b/", ACTION_ALLOW, LOSS_OF_FILES},
        {"rm -rf build; git stash drop", ACTION_ALLOW, LOSS_OF_GIT_DATA},
        {"git reset --hard && git push -f", ACTION_ASK, LOSS_NONE},
        {"rsync -a --delete a/ host:b/", ACTION_ASK, LOSS_NONE},
        {"rsync -a a/ host:b/ --delete", ACTION_ASK, LOSS_NONE},
    };
    struct policy *policy = policy_of("[]");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autojson struct json *arguments = json_new_object();
        json_set_string(arguments, "command", cases[i].command);
        struct policy_case call = {tool_find("run_command"), "run_command", arguments,
                                   .writes_to_host = true, .trusts_undo = true};
        struct verdict verdict = policy_judge(policy, &call);
        cr_expect_eq(verdict.action, cases[i].action, "%s", cases[i].command);
        cr_expect_eq(verdict.undoable, cases[i].undoable, "%s", cases[i].command);
    }
    policy_free(policy);
}
