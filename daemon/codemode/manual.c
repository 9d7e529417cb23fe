#include "daemon/codemode/manual.h"

#include "base/text.h"

static const struct {
    const char *uri;
    const char *name;
} addresses[] = {
    {"resource://sandboxd/capabilities", "code-mode"},
    /* Where prompts written for mcp-server-code-execution-mode look for it. */
    {"resource://mcp-server-code-execution-mode/capabilities", "code-execution-capabilities"},
};

static struct json *add_entry(struct json *array, const char *uri)
{
    struct json *entry = json_append(array, json_new_object());
    json_set_string(entry, "uri", uri);
    json_set_string(entry, "mimeType", "text/markdown");
    return entry;
}

struct json *manual_resources(void)
{
    struct json *resources = json_new_array();
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct json *entry = add_entry(resources, addresses[i].uri);
        json_set_string(entry, "name", addresses[i].name);
        json_set_string(entry, "description", "How run_python finds and calls other MCP servers");
    }
    return resources;
}

struct json *manual_contents(const char *uri)
{
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        if (text_equal(uri, addresses[i].uri)) {
            struct json *contents = json_new_array();
            json_set_string(add_entry(contents, uri), "text", manual_text);
            return contents;
        }
    }
    return NULL;
}
