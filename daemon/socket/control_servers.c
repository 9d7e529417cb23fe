#include "daemon/socket/control_servers.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/codemode/saved.h"
#include "daemon/servers/server_session.h"

struct trial {
    TAILQ_ENTRY(trial) link;
    struct inquiry *inquiry;
    struct server *server;
    struct server_wait wait;
    struct json *row;
};

struct inquiry {
    struct env *env;
    struct instances *instances;
    const struct identity *asker;
    struct json *params;
    struct offload *reader; /* of the servers' definitions */
    struct json *rows;
    char *error;
    double started;
    TAILQ_HEAD(, trial) trials;
    struct saved_query *query;
    size_t open; /* parts not yet done */
    struct timer *timer;
    inquiry_answered *answered;
    void *context;
};

static void answer(void *context)
{
    struct inquiry *inquiry = context;
    inquiry->answered(inquiry->context, inquiry->error ? NULL : inquiry->rows, inquiry->error);
}

static void end_part(struct inquiry *inquiry)
{
    if (--inquiry->open == 0)
        timer_start(inquiry->timer, 0);
}

static void on_tried(void *context, const char *error)
{
    struct trial *trial = context;
    json_set_string(trial->row, "status", error ? "failed" : "ok");
    json_set_string(trial->row, "problem", error);
    json_set_int(trial->row, "ms", (int64_t)((clock_now() - trial->inquiry->started) * 1e3));
    if (!error) {
        json_set_string(trial->row, "revision",
                        conversation_revision(server_conversation(trial->server))->name);
        json_set(trial->row, "tools", json_copy(server_tool_list(trial->server)->tools));
    }
    end_part(trial->inquiry);
}

static void try_server(struct inquiry *inquiry, struct definition *definition, struct json *row)
{
    struct trial *trial = mem_alloc(sizeof *trial);
    trial->inquiry = inquiry;
    const struct identity *asker = inquiry->asker;
    struct transport_user user = {asker->uid, asker->groups, asker->group_count};
    trial->server = server_new(instances_server_env(inquiry->instances), definition, &user, 0);
    trial->wait = (struct server_wait){.over = on_tried, .context = trial};
    trial->row = row;
    TAILQ_INSERT_TAIL(&inquiry->trials, trial, link);
    inquiry->open++;
    server_await(trial->server, &trial->wait);
}

/* "sandbox" is false for a server that runs on the host. */
static void describe_sandbox(const struct inquiry *inquiry, const struct confinement *confinement,
                             struct json *row)
{
    struct error err;
    json_set(row, "sandbox",
             confinement ? json_new_string(confinement->profile) : json_new_bool(false));
    if (!confinement)
        return;
    json_set_string(row, "workspace", confinement->folder);
    if (server_session_check(inquiry->env->config, confinement, inquiry->asker, &err) < 0) {
        json_set_string(row, "status", "invalid");
        json_set_string(row, "problem", err.text);
    }
}

/* Leaves out the server's arguments and address, which may hold secrets. */
static struct json *describe(const struct inquiry *inquiry, const struct server_list_entry *entry)
{
    const struct definition *definition = entry->definition;
    struct json *row = json_new_object();
    json_set(row, "name", entry->name ? json_new_string(entry->name) : json_new_null());
    json_set_string(row, "alias", entry->alias);
    json_set_string(row, "status",
                    definition      ? "configured"
                    : entry->faulty ? "invalid"
                                    : "skipped");
    json_set_string(row, "source", entry->source);
    json_set_string(row, "problem", entry->problem);
    if (definition) {
        json_set_string(row, "transport", definition->url ? "http" : "stdio");
        json_set_bool(row, "shared", definition->shared);
        json_set_string(row, "description", definition->description);
    }
    if (definition && !definition->url)
        describe_sandbox(inquiry, definition->confinement, row);
    return row;
}

static void survey(void *context, struct server_list *server_list)
{
    struct inquiry *inquiry = context;
    const struct json *params = inquiry->params;
    bool testing = text_equal(json_get_string(params, "action"), "test");
    inquiry->reader = NULL;
    struct error err;
    const char *name = json_get_string(params, "name");
    const struct server_list_entry *only = name ? server_list_find(server_list, name, &err) : NULL;
    if (name && !only)
        inquiry->error = mem_strdup(err.text);
    SERVER_LIST_EACH (entry, server_list) {
        struct json *row =
            !name || entry == only ? json_append(inquiry->rows, describe(inquiry, entry)) : NULL;
        if (row && testing && entry->definition)
            try_server(inquiry, entry->definition, row);
    }
    server_list_free(server_list);
    end_part(inquiry);
}

static void start_survey(struct inquiry *inquiry)
{
    struct client_env client_env =
        client_env_of(identity_is_owner(inquiry->asker), json_get(inquiry->params, "env"),
                      json_get_string(inquiry->params, "cwd"), NULL);
    const struct config *config = inquiry->env->config;
    struct error err;
    inquiry->reader =
        server_list_reader_start(inquiry->env->loop, settings_get(config->settings, "mcpServers"),
                                 config->path, &client_env, survey, inquiry, &err);
    if (!inquiry->reader) {
        inquiry->error = mem_strdup(err.text);
        end_part(inquiry);
    }
}

static void on_found(void *context, const struct json *rows, const char *error)
{
    struct inquiry *inquiry = context;
    inquiry->query = NULL;
    inquiry->error = mem_strdup(error);
    JSON_FOREACH (row, rows)
        json_append(inquiry->rows, json_copy(row));
    end_part(inquiry);
}

struct inquiry *control_servers_start(struct env *env, const struct services *services,
                                      const struct inquiry_asker *asker, const struct json *params)
{
    struct inquiry *inquiry = mem_alloc(sizeof *inquiry);
    *inquiry = (struct inquiry){
        .env = env,
        .instances = services->instances,
        .asker = asker->identity,
        .params = json_copy(params),
        .rows = json_new_array(),
        .started = clock_now(),
        .open = 1,
        .timer = timer_new(env->loop, answer, inquiry),
        .answered = asker->answered,
        .context = asker->context,
    };
    TAILQ_INIT(&inquiry->trials);

    const char *action = json_get_string(params, "action");
    struct saved_tools_key key = {asker->visible_uid, json_get_string(params, "profile"),
                                  json_get_string(params, "name")};
    bool forgetting = text_equal(action, "forget") && key.name;
    if (forgetting || text_equal(action, "saved")) {
        inquiry->query = saved_find(services->codemode, &key, forgetting, on_found, inquiry);
    } else {
        start_survey(inquiry);
    }
    return inquiry;
}

void control_servers_free(struct inquiry *inquiry)
{
    if (!inquiry)
        return;
    LIST_EACH_SAFE (struct trial, trial, &inquiry->trials) {
        server_withdraw(&trial->wait);
        server_free(trial->server);
        free(trial);
    }
    offload_abandon(inquiry->reader);
    json_free(inquiry->params);
    saved_cancel(inquiry->query);
    timer_free(inquiry->timer);
    json_free(inquiry->rows);
    free(inquiry->error);
    free(inquiry);
}
