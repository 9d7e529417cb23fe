#include "daemon/schema/tool.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/text.h"

const struct tool *tool_find(const char *name)
{
    for (const struct tool *const *tool = tools; *tool; tool++)
        if (text_equal((*tool)->name, name))
            return *tool;
    return NULL;
}

const struct json *tool_subject(const struct tool *tool, const struct json *arguments)
{
    const struct json *subject = tool->subject ? json_get(arguments, tool->subject) : NULL;
    return subject || !tool->other_subject ? subject : json_get(arguments, tool->other_subject);
}

int tool_check_patterns(const struct json *patterns, struct error *err)
{
    JSON_FOREACH (pattern, patterns) {
        struct text_nearest nearest = {.typed = json_string(pattern)};
        bool matched = false;
        for (const struct tool *const *tool = tools; *tool; tool++)
            matched |= fnmatch(nearest.typed, (*tool)->name, 0) == 0;
        if (matched)
            continue;
        for (const struct tool *const *tool = tools; *tool; tool++)
            text_nearest_offer(&nearest, (*tool)->name);
        return error_set(err, EINVAL, "\"%.60s\" matches no tool; did you mean \"%s\"?",
                         nearest.typed, nearest.best);
    }
    return 0;
}

static struct json *describe_argument(const struct argument *argument)
{
    static const char *const types[] = {
        [ARGUMENT_STRING] = "string",    [ARGUMENT_TEXT] = "string",
        [ARGUMENT_SECONDS] = "number",   [ARGUMENT_COUNT] = "integer",
        [ARGUMENT_BOOLEAN] = "boolean",  [ARGUMENT_TEXTS] = "array",
        [ARGUMENT_VARIABLES] = "object", [ARGUMENT_OBJECT] = "object",
        [ARGUMENT_WAIT] = "number",
    };
    struct json *schema = json_new_object();
    json_set_string(schema, "type", types[argument->type]);
    if (argument->type == ARGUMENT_TEXTS)
        json_set_string(json_set(schema, "items", json_new_object()), "type", "string");
    if (argument->choices) {
        autostrv struct strv choices = {0};
        strv_split(&choices, argument->choices, " ");
        json_set(schema, "enum", json_new_strings(&choices));
    }
    json_set_string(schema, "description", argument->description);
    return schema;
}

struct json *tool_describe(const struct tool *tool, bool has_background)
{
    struct json *entry = json_new_object();
    json_set_string(entry, "name", tool->name);
    json_set_string(entry, "description", tool->description);

    struct json *schema = json_set(entry, "inputSchema", json_new_object());
    json_set_string(schema, "type", "object");
    struct json *properties = json_set(schema, "properties", json_new_object());
    autostrv struct strv required = {0};
    for (const struct argument *argument = tool->arguments; argument->name; argument++) {
        if (!argument->unlisted && (has_background || !argument->needs_background))
            json_set(properties, argument->name, describe_argument(argument));
        if (argument->required)
            STRV_ADD(&required, argument->name);
    }
    json_set(schema, "required", required.count ? json_new_strings(&required) : NULL);

    /* destructiveHint and idempotentHint mean nothing for a read-only tool, and the latter defaults
     * to false. */
    struct json *hints = json_set(entry, "annotations", json_new_object());
    json_set_bool(hints, "readOnlyHint", tool->traits & TOOL_READ_ONLY);
    if (!(tool->traits & TOOL_READ_ONLY))
        json_set_bool(hints, "destructiveHint", tool->traits & TOOL_DESTRUCTIVE);
    if (tool->traits & TOOL_IDEMPOTENT)
        json_set_bool(hints, "idempotentHint", true);
    json_set_bool(hints, "openWorldHint", tool->traits & TOOL_OPEN_WORLD);
    return entry;
}
