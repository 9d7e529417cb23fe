#include "daemon/mcp/annotations.h"

#include "base/timer.h"
#include "daemon/mcp/instructions.h"
#include "daemon/upstream/server_list_reader.h"

#define READ_TIMEOUT                                                                               \
    1.0 /* seconds; servers are assumed if their definitions take longer to read                   \
         */

/* Clears the hint of the contained tools that can call servers, or of those that cannot. */
static void clear_hints(struct json *result, const struct profile *profile, bool calls_servers)
{
    struct json *list = json_new_array();
    JSON_FOREACH (listed, json_get(result, "tools")) {
        struct json *entry = json_append(list, json_copy(listed));
        const struct tool *tool = tool_find(json_get_string(entry, "name"));
        if (tool->traits & TOOL_DESTRUCTIVE && tool->calls_servers == calls_servers &&
            instructions_tool_is_contained(tool, profile))
            json_set_bool(json_edit(entry, "annotations"), "destructiveHint", false);
    }
    json_set(result, "tools", list);
}

static void finish(void *context)
{
    struct request *request = context;
    request->mcp->sink->answered(request->mcp->sink, false);
    request->listing.answer(request, TAKE(request->held));
}

static void on_read(void *context, struct server_list *server_list)
{
    struct request *request = context;
    request->listing.reader = NULL;
    bool has_servers = false;
    SERVER_LIST_EACH (entry, server_list)
        has_servers |= entry->definition != NULL;
    server_list_free(server_list);
    if (!has_servers)
        clear_hints(request->held, request->listing.profile, true);
    finish(request);
}

static bool depends_on_servers(const struct profile *profile)
{
    for (const struct tool *const *tool = tools; *tool; tool++)
        if ((*tool)->calls_servers && profile_offers(profile, (*tool)->name) &&
            instructions_tool_is_contained(*tool, profile))
            return true;
    return false;
}

static struct offload *read_servers(struct request *request)
{
    const struct session *session = request->mcp->session;
    const struct config *config = session->env->config;
    struct client_env client_env = client_env_of(identity_is_owner(&session->identity),
                                                 session->hello->env, session->hello->cwd, NULL);
    struct error err;
    return server_list_reader_start(session->env->loop,
                                    settings_get(config->settings, "mcpServers"), config->path,
                                    &client_env, on_read, request, &err);
}

void annotations_settle(struct request *request, struct json *result,
                        void (*answer)(struct request *request, struct json *result))
{
    struct session *session = request->mcp->session;
    clear_hints(result, session->profile, false);
    if (!depends_on_servers(session->profile) ||
        !(request->listing.reader = read_servers(request))) {
        answer(request, result);
        return;
    }
    request->listing.profile = profile_ref(session->profile);
    request->listing.answer = answer;
    request->held = result;
    request->later = timer_new(session->env->loop, finish, request);
    timer_start(request->later, READ_TIMEOUT);
}
