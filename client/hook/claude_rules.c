#include "client/hook/claude_rules.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "client/hook/dialects.h"

#define MANAGED_SETTINGS "/etc/claude-code/managed-settings.json"
#define BLANKS           " \t"
/* Words that come before a command's name. */
#define PREFIXES                                                                                   \
    " ! { if then elif else while until do time timeout nice nohup stdbuf command builtin exec "   \
    "env xargs "

void claude_rules_list_files(const char *project, struct strv *paths)
{
    autofree char *own = dialects_path(&dialects_claude_code, dialects_claude_code.file);
    STRV_ADD(paths, MANAGED_SETTINGS, own);
    strv_printf(paths, "%s/.claude/settings.json", project);
    strv_printf(paths, "%s/.claude/settings.local.json", project);
}

static bool is_prefix(const char *word)
{
    return text_is_among(word, PREFIXES) || strchr(word, '=') || strchr("-0123456789", *word);
}

/* With and without each of its prefixes. */
static void add_simple_command(struct strv *commands, const char *text)
{
    autostrv struct strv words = {0};
    strv_split(&words, text, BLANKS);
    autofree char *joined = strv_join(&words, " ");
    const char *rest = joined;
    STRV_FOREACH (word, &words) {
        STRV_ADD(commands, rest);
        if (!is_prefix(word))
            break;
        rest += strlen(word) + 1;
    }
}

/* The whole, and its parts. Quotes are not looked at, so a rule may also match inside a string. */
static void list_commands(const char *command, struct strv *commands)
{
    autostrv struct strv parts = {0};
    strv_split(&parts, command, ";&|\n()`");
    STRV_ADD(commands, command);
    STRV_FOREACH (part, &parts)
        add_simple_command(commands, part);
}

/* Only * is special. A final ":*" or " *" also matches the command with no arguments. */
static bool matches(const char *rule, const struct strv *commands)
{
    const char *at = rule ? text_after(rule, "Bash(") : NULL;
    const char *end = at ? strrchr(at, ')') : NULL;
    if (!end)
        return false;
    bool takes_more = end - at > 2 && end[-1] == '*' && strchr(": ", end[-2]);
    autobuf struct buf glob = {0};
    for (end -= takes_more ? 2 : 0; at < end; at++) {
        at += at[0] == '\\' && strchr("()\\", at[1]);
        buf_printf(&glob, "%s%c", strchr("?[\\", *at) ? "\\" : "", *at);
    }
    autofree char *longer = mem_printf("%s *", buf_text(&glob));
    STRV_FOREACH (command, commands)
        if (fnmatch(buf_text(&glob), command, 0) == 0 ||
            (takes_more && fnmatch(longer, command, 0) == 0))
            return true;
    return false;
}

static void decide(struct json *output, const struct json *settings, const char *decision,
                   const struct strv *commands)
{
    JSON_FOREACH (rule, json_get(json_get(settings, "permissions"), decision)) {
        if (text_equal(json_get_string(output, "permissionDecision"), "deny") ||
            !matches(json_string(rule), commands))
            continue;
        autofree char *reason =
            mem_printf("The command matches the user's %s rule %s", decision, json_string(rule));
        json_set_string(output, "permissionDecision", decision);
        json_set_string(output, "permissionDecisionReason", reason);
    }
}

int claude_rules_apply(const char *project, const char *command, struct json *answer,
                       struct error *err)
{
    struct json *output = json_edit(answer, "hookSpecificOutput");
    autostrv struct strv commands = {0};
    autostrv struct strv paths = {0};
    list_commands(command, &commands);
    claude_rules_list_files(project, &paths);
    STRV_FOREACH (path, &paths) {
        autojson struct json *settings = NULL;
        if (file_exists(path) && json_parse_file(path, &settings, err) < 0)
            return error_wrap(err, -EBADMSG, "cannot read the permission rules");
        decide(output, settings, "deny", &commands);
        decide(output, settings, "ask", &commands);
    }
    return 0;
}
