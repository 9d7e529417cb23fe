#include "daemon/codemode/search.h"

#include <string.h>

#include "base/text.h"
#include "base/timer.h"
#include "base/work_queue.h"
#include "daemon/codemode/docs.h"
#include "db/tool_index.h"

#define QUERY_MAX (4 * KIB)
#define HITS_MAX  20
#define PATIENCE  15.0 /* seconds for a server to start, or half the run's time if that is less */

struct source {
    struct server_wait wait;
    struct search *search;
    const struct server_list_entry *entry;
    struct server *server;
    bool awaited;
    /* The work queue's thread uses only these two. */
    struct tool_index_listing listing;
    bool indexed;
};

struct search {
    struct task task;
    struct codemode *codemode;
    struct work_item work_item;
    struct timer *timer; /* runs whenever the work item is not submitted */
    struct source *sources;
    size_t count;
    char *query;
    int limit;
    struct json *hits; /* the tools, each under its listing's key */
};

#define SOURCES_EACH(source, search)                                                               \
    for (struct source *source = (search)->sources;              /* NOLINT */                      \
         source < (search)->sources + (search)->count; source++) /* NOLINT */

static void release(struct search *search)
{
    SOURCES_EACH (source, search) {
        server_withdraw(&source->wait);
        free(source->listing.key);
        free(source->listing.about);
        free(source->listing.tools);
    }
    timer_free(search->timer);
    json_free(search->hits);
    free(search->sources);
    free(search->query);
    free(search);
}

static void abandon(struct task *task, const char *reason)
{
    struct search *search = (struct search *)task;
    if (timer_running(search->timer))
        release(search);
    else
        search->work_item.unwanted = true;
}

/* Call it after the work item. If the search cannot go on, it frees the search and returns true. */
static bool has_ended(struct search *search)
{
    if (!search->work_item.unwanted && search->work_item.result >= 0)
        return false;
    autofree char *words = mem_printf("Tools cannot be searched: %s", search->work_item.err.text);
    if (!search->work_item.unwanted)
        task_answer(&search->task, NULL, words);
    release(search);
    return true;
}

static void add_hit(void *context, const char *key, const char *text)
{
    struct search *search = context;
    struct json *tool = NULL;
    json_parse(text, strlen(text), &tool, NULL);
    json_add(search->hits, key, tool);
}

static int rank(void *context, struct error *err)
{
    struct search *search = context;
    sqlite3 *db = search->codemode->tool_index;
    autojson struct json *keys = json_new_array();
    SOURCES_EACH (source, search) {
        int result = source->listing.tools ? tool_index_store(db, &source->listing, err) : 0;
        if (result < 0)
            return result;
        json_append(keys, json_new_string(source->listing.key));
    }
    autofree char *text = json_text(keys);
    return tool_index_search(db, text, search->query, search->limit, add_hit, search, err);
}

static void on_ranked(void *context)
{
    struct search *search = context;
    if (has_ended(search))
        return;
    autojson struct json *rows = json_new_array();
    JSON_FOREACH (hit, search->hits) {
        SOURCES_EACH (source, search) {
            if (!text_equal(source->listing.key, json_key(hit)))
                continue;
            struct json *row = json_append(rows, json_new_object());
            json_set_string(row, "name", source->entry->name);
            json_set_string(row, "alias", source->entry->alias);
            json_set(row, "tool", json_copy(hit));
        }
    }
    task_answer(&search->task, rows, NULL);
    release(search);
}

static void leave_out(const struct source *source, const char *why)
{
    autofree char *words =
        mem_printf("The search may lack the tools of '%s'. %s", source->entry->name, why);
    session_notice_once(source->search->task.requests->call->session, words);
}

static void stop_waiting(void *context)
{
    struct search *search = context;
    SOURCES_EACH (source, search) {
        const struct json *listed = server_tool_list(source->server)->tools;
        server_withdraw(&source->wait);
        if (source->awaited)
            leave_out(source, "It has not listed them yet; search again later.");
        source->listing.tools = listed ? json_text(listed) : NULL;
    }
    search->work_item.work = rank;
    search->work_item.done = on_ranked;
    work_queue_submit(search->codemode->work_queue, &search->work_item);
}

/* A starting server is waited for only once, however many searches there are meanwhile. */
static void set_deadline(struct search *search)
{
    const struct call *call = search->task.requests->call;
    double asked = json_double(json_get(call->arguments, "timeout"), 0);
    double half = profile_timeout(call->profile, asked) / 2;
    double longest = 0;
    SOURCES_EACH (source, search) {
        double left = (half < PATIENCE ? half : PATIENCE) - server_overdue(source->server);
        longest = source->awaited && left > longest ? left : longest;
    }
    timer_start(search->timer, longest);
}

static void on_listed(void *context, const char *error)
{
    struct source *source = context;
    source->awaited = false;
    if (error)
        leave_out(source, error);
    set_deadline(source->search);
}

static int consult(void *context, struct error *err)
{
    struct search *search = context;
    struct codemode *codemode = search->codemode;
    int result = tool_index_open(codemode->env->state_folder, &codemode->tool_index, err);
    SOURCES_EACH (source, search) {
        result =
            result < 0 ? result : tool_index_has(codemode->tool_index, source->listing.key, err);
        source->indexed = result > 0;
    }
    return result;
}

static void on_consulted(void *context)
{
    struct search *search = context;
    if (has_ended(search))
        return;
    SOURCES_EACH (source, search) {
        /* A running server is asked too, since its tools may have changed. */
        source->awaited = !source->indexed || server_conversation(source->server);
        if (source->awaited)
            server_await(source->server, &source->wait);
    }
    set_deadline(search);
}

static void add_sources(struct search *search, struct requests *requests)
{
    const struct server_list *server_list = task_server_list(requests);
    search->sources = mem_alloc((server_list->count + 1) * sizeof *search->sources);
    SERVER_LIST_EACH (entry, server_list) {
        if (!entry->definition)
            continue;
        struct source *source = &search->sources[search->count++];
        *source = (struct source){
            .wait = {.over = on_listed, .context = source},
            .search = search,
            .entry = entry,
            .server = task_server(requests, entry),
            .listing.key = text_digest(entry->definition->identity),
            .listing.about = mem_printf("%s %s", entry->name, entry->definition->description),
        };
    }
}

void search_tools(struct requests *requests, int64_t id, const struct json *request)
{
    const struct json *query = json_get(request, "query");
    if (!json_string(query) || json_length(query) > QUERY_MAX) {
        task_reply(requests, id, NULL, "The query must be a string of at most 4 KiB");
        return;
    }
    int64_t limit = json_get_int(request, "limit", 1);
    struct search *search = mem_alloc(sizeof *search);
    task_open(&search->task, requests, id, abandon);
    search->codemode = requests->call->session->services->codemode;
    search->work_item =
        (struct work_item){.work = consult, .done = on_consulted, .context = search};
    search->timer = timer_new(search->codemode->env->loop, stop_waiting, search);
    search->query = mem_strdup(json_string(query));
    search->limit = limit < 1 ? 1 : limit < HITS_MAX ? (int)limit : HITS_MAX;
    search->hits = json_new_object();
    add_sources(search, requests);
    docs_report_faults(requests);
    work_queue_submit(search->codemode->work_queue, &search->work_item);
}
