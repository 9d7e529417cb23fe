#include "daemon/schema/repair.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "daemon/schema/fence.h"

#define ARGUMENTS_MAX 32 /* a call with more is refused for its unknown ones */
#define NAME_MAX_SIZE 32

/* Other tools' names for our arguments, in lower case and without '_' or '-'. */
static const struct {
    const char *ours;
    const char *theirs;
} aliases[] = {
    {"path", " filepath file filename targetfile absolutepath relativepath dir directory dirpath "
             "folder targetdirectory source src from sourcepath oldpath "},
    {"to", " destination dest dst destinationpath newpath "},
    {"content", " contents text filetext filecontent data body "},
    {"old", " oldstring oldstr oldtext search find "},
    {"new", " newstring newstr newtext replace replacement "},
    {"all", " replaceall "},
    {"diff", " patch input "},
    {"offset", " startline "},
    {"limit", " maxlines numlines maxresults topk "},
    {"pattern", " glob globpattern regex query "},
    {"glob", " include filepattern "},
    {"code", " script source python pythoncode "},
    {"command", " cmd commandline script "},
    {"cwd", " workdir workingdir workingdirectory directory dir "},
    {"env", " environment envvars "},
    {"timeout", " timeoutseconds timeoutsecs timeoutsec timeouts timeoutms "},
    {"background", " runinbackground isbackground "},
    {"id", " process processid run "},
    {"url", " uri link "},
    {"query", " q searchquery searchterm "},
};

static void simplify(const char *name, char simple[static NAME_MAX_SIZE])
{
    size_t length = 0;
    for (; *name && length < NAME_MAX_SIZE - 1; name++)
        if (*name != '_' && *name != '-')
            simple[length++] = (char)(*name == ' ' ? '?' : tolower((unsigned char)*name));
    simple[length] = '\0';
}

static const struct argument *find_listed(const struct tool *tool, const char *name)
{
    for (const struct argument *argument = tool->arguments; argument->name; argument++)
        if (text_equal(argument->name, name))
            return argument;
    return NULL;
}

static const struct argument *find_by_alias(const struct tool *tool, const char *simple)
{
    for (const struct argument *argument = tool->arguments; argument->name; argument++) {
        char own[NAME_MAX_SIZE];
        simplify(argument->name, own);
        if (text_equal(own, simple))
            return argument;
        for (size_t i = 0; i < COUNT_OF(aliases); i++)
            if (text_equal(aliases[i].ours, argument->name) &&
                text_is_among(simple, aliases[i].theirs))
                return argument;
    }
    return NULL;
}

static bool is_empty(const struct argument *argument, const struct json *value)
{
    const char *text = json_string(value);
    bool takes_text = argument->type == ARGUMENT_STRING || argument->type == ARGUMENT_TEXT;
    if (json_type(value) == JSON_NUMBER)
        return !takes_text && argument->type != ARGUMENT_WAIT && json_double(value, 1) == 0;
    if (text && !takes_text && json_length(value) <= strlen("null") && *text != ' ' &&
        text_is_among(text, " 0 [] {} null "))
        return true;
    return json_type(value) != JSON_BOOL && !json_length(value);
}

static int rename_one(const struct tool *tool, struct json *arguments, const char *name,
                      struct error *err)
{
    char simple[NAME_MAX_SIZE];
    simplify(name, simple);
    const struct argument *argument = find_by_alias(tool, simple);
    if (!argument)
        return 0;
    autojson struct json *value = json_take(arguments, name);
    if (text_equal(simple, "timeoutms") && json_scalar(value)) {
        char *end;
        double milliseconds = strtod(json_scalar(value), &end);
        if (*end || !(milliseconds >= 0 && milliseconds < 1e15))
            return error_set(err, EINVAL, "Give 'timeout', in seconds, instead of '%.60s'", name);
        json_free(value);
        value = json_new_double(milliseconds / 1e3);
    }
    const struct json *present = json_get(arguments, argument->name);
    if (!present || is_empty(argument, present))
        json_set(arguments, argument->name, TAKE(value));
    else if (!is_empty(argument, value) && !json_equal(present, value))
        return error_set(err, EINVAL, "'%.60s' is another name for '%s'; give only '%s'", name,
                         argument->name, argument->name);
    return 0;
}

static int rename_aliases(const struct tool *tool, struct json *arguments, struct error *err)
{
    autostrv struct strv unknown = {0};
    JSON_FOREACH (member, arguments)
        if (unknown.count < ARGUMENTS_MAX && !find_listed(tool, json_key(member)))
            STRV_ADD(&unknown, json_key(member));
    STRV_FOREACH (name, &unknown)
        if (rename_one(tool, arguments, name, err) < 0)
            return -EINVAL;
    return 0;
}

static bool keeps_empty(const struct tool *tool, const struct argument *argument,
                        const struct json *arguments)
{
    const char *rival = argument->keeps_empty_unless;
    return argument->required ||
           (rival && is_empty(find_listed(tool, rival), json_get(arguments, rival)));
}

static bool may_be_lines(const struct json *value, const char *path)
{
    bool only_strings = json_type(value) == JSON_ARRAY && json_length(value);
    JSON_FOREACH (item, value)
        only_strings &= json_type(item) == JSON_STRING;
    return only_strings && !(path && text_equal(strrchr(path, '.'), ".json"));
}

static void serialise(struct json *arguments, const char *name)
{
    autobuf struct buf text = {0};
    json_write(&text, json_get(arguments, name));
    json_set(arguments, name, json_new_bytes(buf_text(&text), text.length));
}

static int repair_value(const struct tool *tool, const struct argument *argument,
                        struct json *arguments, struct error *err)
{
    const struct json *value = json_get(arguments, argument->name);
    bool is_container = json_type(value) == JSON_OBJECT || json_type(value) == JSON_ARRAY;
    if (!value)
        return 0;
    if (is_empty(argument, value) && !keeps_empty(tool, argument, arguments)) {
        json_free(json_take(arguments, argument->name));
    } else if (argument->takes_json && is_container) {
        if (may_be_lines(value, json_get_string(arguments, "path")))
            return error_set(err, EINVAL,
                             "Argument '%s' must be a string: join lines with \\n, or give the "
                             "array as JSON text",
                             argument->name);
        serialise(arguments, argument->name);
    } else if (argument->language && json_string(value)) {
        return fence_remove(arguments, argument, err);
    }
    return 0;
}

int repair_arguments(const struct tool *tool, struct json *arguments, struct error *err)
{
    int result = rename_aliases(tool, arguments, err);
    for (const struct argument *argument = tool->arguments; argument->name && !result; argument++)
        result = repair_value(tool, argument, arguments, err);
    if (result == 0 && tool->repair)
        tool->repair(arguments);
    return result;
}
