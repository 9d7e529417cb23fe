#include "daemon/config/policy.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/pattern.h"
#include "base/text.h"

#define DESTRUCTIVE_RULE "the built-in rule for destructive commands in a mounted folder"
#define OUT_OF_TIME                                                                                \
    ", which could not be checked against this call in the time allowed (send less text at once)"

static const char *const action_names[] = {"allow", "deny", "ask"};

struct rule {
    char *tool;
    struct pattern *match;
    enum action action;
    char *description;
    char *undecided; /* the description for when `match` runs out of time */
};

struct policy {
    size_t count;
    struct rule rules[];
};

const char *policy_action_name(enum action action)
{
    return action_names[action];
}

static int check_keys(const struct json *rule, struct error *err)
{
    if (json_type(rule) != JSON_OBJECT)
        return error_set(err, EINVAL, "must be an object with \"tool\", \"match\" and \"action\"");
    JSON_FOREACH (member, rule) {
        struct text_nearest nearest = {.typed = json_key(member)};
        text_nearest_offer(&nearest, "tool");
        text_nearest_offer(&nearest, "match");
        text_nearest_offer(&nearest, "action");
        if (!text_equal(nearest.typed, nearest.best))
            return error_set(err, EINVAL, "%.60s: unknown key; did you mean \"%s\"?", nearest.typed,
                             nearest.best);
        if (!json_is_text(member))
            return error_set(err, EINVAL, "%s: must be a string", nearest.typed);
    }
    return 0;
}

static int parse_action(const char *name, enum action *action, struct error *err)
{
    struct text_nearest nearest = {.typed = name ? name : ""};
    for (size_t i = 0; i < COUNT_OF(action_names); i++) {
        text_nearest_offer(&nearest, action_names[i]);
        if (nearest.distance == 0) {
            *action = (enum action)i;
            return 0;
        }
    }
    if (!name)
        return error_set(err, EINVAL, "action: is missing; give allow, deny or ask");
    return error_set(err, EINVAL,
                     "action: \"%.60s\" is not allow, deny or ask; did you mean \"%s\"?", name,
                     nearest.best);
}

static int parse_rule(const struct json *written, size_t number, struct rule *rule,
                      struct error *err)
{
    const char *tool = json_get_string(written, "tool");
    const char *match = json_get_string(written, "match");
    int result = check_keys(written, err);
    if (result < 0 ||
        (result = parse_action(json_get_string(written, "action"), &rule->action, err)) < 0)
        return result;
    /* A rule with a misspelt tool would never refuse anything. Upstreams are not known yet. */
    autojson struct json *names = json_new_array();
    json_append(names, tool && !strchr(tool, '/') ? json_new_string(tool) : NULL);
    if (tool_check_patterns(names, err) < 0)
        return error_wrap(err, -EINVAL, "tool (a name, or server/tool)");
    if (match && !(rule->match = pattern_new(match, err)))
        return error_wrap(err, -EINVAL, "match");

    autofree char *text = json_text(written);
    rule->tool = mem_strdup(tool ? tool : "*");
    rule->description = mem_printf("policy rule %zu %s", number, text);
    rule->undecided = mem_printf("%s" OUT_OF_TIME, rule->description);
    return 0;
}

struct policy *policy_new(const struct json *rules, struct error *err)
{
    if (json_type(rules) != JSON_ARRAY) {
        error_set(err, EINVAL, "must be an array of rules, not %s",
                  json_type_name(json_type(rules)));
        return NULL;
    }
    struct policy *policy = mem_alloc(sizeof *policy + json_length(rules) * sizeof(struct rule));
    JSON_FOREACH (written, rules) {
        struct rule *rule = &policy->rules[policy->count++];
        if (parse_rule(written, policy->count, rule, err) < 0) {
            error_wrap(err, 0, "rule %zu", policy->count);
            policy_free(policy);
            return NULL;
        }
    }
    return policy;
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; policy && i < policy->count; i++) {
        free(policy->rules[i].tool);
        free(policy->rules[i].description);
        free(policy->rules[i].undecided);
        pattern_free(policy->rules[i].match);
    }
    free(policy);
}

/* A string is matched as it is, and an array of them also as its joined line. */
static bool value_matches(const struct pattern *pattern, const struct json *value,
                          struct pattern_budget *budget)
{
    if (json_scalar(value))
        return pattern_found(pattern, json_scalar(value), json_length(value), budget);
    autobuf struct buf line = {0};
    JSON_FOREACH (item, value) {
        if (json_type(value) == JSON_ARRAY && json_scalar(item)) {
            buf_add_text(&line, item == json_first(value) ? "" : " ");
            buf_add(&line, json_scalar(item), json_length(item));
        } else if (value_matches(pattern, item, budget)) {
            return true;
        }
    }
    return line.length && pattern_found(pattern, buf_text(&line), line.length, budget);
}

static bool whole_matches(const struct pattern *pattern, const struct json *arguments,
                          struct pattern_budget *budget)
{
    autofree char *whole = json_text(arguments);
    return pattern_found(pattern, whole, strlen(whole), budget);
}

/* Only the subject is matched. Otherwise a cwd of "ls" would satisfy a rule that allows only `ls`.
 */
static bool main_argument_matches(const struct pattern *pattern, const struct policy_case *call,
                                  struct pattern_budget *budget)
{
    const struct json *arguments = call->arguments;
    if (call->tool->subject)
        return value_matches(pattern, tool_subject(call->tool, arguments), budget);
    return whole_matches(pattern, arguments, budget) ||
           (json_length(arguments) == 1 && value_matches(pattern, json_first(arguments), budget));
}

static bool rule_matches(const struct rule *rule, const struct policy_case *call,
                         struct pattern_budget *budget)
{
    /* "*_file" is about our own tools, and must not reach an upstream's "fs/delete_file". */
    bool same_kind =
        text_equal(rule->tool, "*") || call->inner == (strchr(rule->tool, '/') != NULL);
    if (!same_kind || fnmatch(rule->tool, call->name, 0) != 0)
        return false;
    if (!rule->match)
        return true;
    if (rule->action == ACTION_ALLOW)
        return main_argument_matches(rule->match, call, budget);
    return value_matches(rule->match, call->arguments, budget) ||
           whole_matches(rule->match, call->arguments, budget);
}

static struct verdict ask_unless_undoable(const struct policy_case *call, const char *rule,
                                          enum loss loss)
{
    if (call->trusts_undo && loss != LOSS_ELSEWHERE)
        return (struct verdict){ACTION_ALLOW, rule, loss};
    return (struct verdict){ACTION_ASK, rule};
}

static struct verdict judge_commands(const struct policy_case *call, struct pattern_budget *budget)
{
    for (const struct builtin_command *row = policy_builtin_commands(); row->pattern; row++)
        if (value_matches(row->pattern, call->arguments, budget))
            return budget->exceeded ? (struct verdict){ACTION_ASK, DESTRUCTIVE_RULE OUT_OF_TIME}
                                    : ask_unless_undoable(call, DESTRUCTIVE_RULE, row->loss);
    return (struct verdict){ACTION_ALLOW};
}

static struct verdict judge_by_built_in_rules(const struct policy_case *call,
                                              struct pattern_budget *budget)
{
    if (call->inner && call->tool->traits & TOOL_DESTRUCTIVE)
        return (struct verdict){
            ACTION_ASK, "the built-in rule for upstream tools that declare destructiveHint"};
    if (call->inner || !call->writes_to_host)
        return (struct verdict){ACTION_ALLOW};
    const char *recursive = call->tool->deletes_tree_if;
    if (recursive && json_true(json_get(call->arguments, recursive)))
        return ask_unless_undoable(
            call, "the built-in rule for recursive deletes in a mounted folder", LOSS_OF_FILES);
    bool has_commands = call->tool->runs_code || call->tool->types_input;
    return has_commands ? judge_commands(call, budget) : (struct verdict){ACTION_ALLOW};
}

/* A later rule may deny the call, so it is denied even if this rule would only ask. */
static struct verdict verdict_of(const struct rule *rule, const struct pattern_budget *budget)
{
    return budget->exceeded ? (struct verdict){ACTION_DENY, rule->undecided}
                            : (struct verdict){rule->action, rule->description};
}

struct verdict policy_judge(const struct policy *policy, const struct policy_case *call)
{
    struct pattern_budget budget = pattern_budget_for(json_weight(call->arguments));
    for (size_t i = 0; i < policy->count; i++)
        if (rule_matches(&policy->rules[i], call, &budget))
            return verdict_of(&policy->rules[i], &budget);
    return judge_by_built_in_rules(call, &budget);
}
