#include "daemon/kb/knowledge.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/utf8.h"
#include "daemon/kb/embedder.h"

#define LOAD_MAX      (128 * MIB) /* of one user's jobs */
#define KB_JOB_LOAD   (32 * KIB)  /* beside its arguments */
#define SEARCH_LOAD   MIB         /* since it may hold a connection */
#define EMBEDDED_MAX  1000        /* bytes of a query */
#define CATCH_UP_WAIT 1.0         /* seconds */
#define QUERY_TIMEOUT 5.0

struct knowledge {
    struct env *env;
    TAILQ_HEAD(, user_store) stores;
    TAILQ_HEAD(, kb_job) jobs;
};

/* A search first lets the embedder catch up, so that what was just written can be found, and then
 * has its query embedded. Every job ends with its work item. */
struct kb_job {
    TAILQ_ENTRY(kb_job) link;
    struct knowledge_request request;
    struct user_store *user_store;
    size_t load;
    enum {
        KB_JOB_WAITING,
        KB_JOB_EMBEDDING,
        KB_JOB_SUBMITTED
    } state;
    struct timer *timeout;
    struct embeddings query;
    struct operation_context context;
    struct work_item work_item;
};

static int work(void *context, struct error *err)
{
    struct kb_job *job = context;
    int result = user_store_open(job->user_store, err);
    job->context.db = job->user_store->db;
    if (result == 0)
        result = operations_run(job->request.operation, &job->context, err);
    user_store_shed_memory(job->user_store);
    return result;
}

static void on_worked(void *context)
{
    struct kb_job *job = context;
    struct user_store *user_store = job->user_store;
    bool failed = job->work_item.result < 0;
    TAILQ_REMOVE(&user_store->knowledge->jobs, job, link);
    user_store->load -= job->load;
    if (job->context.odd_length)
        embedder_check_length(user_store->embedder, job->context.odd_length);
    else if (job->context.endpoint_works && json_get_int(job->context.reply, "waiting", 0))
        embedder_retry_now(user_store->embedder);
    else if (job->request.operation->changes && !failed)
        embedder_wake(user_store->embedder);
    if (job->request.done)
        job->request.done(job->request.asker, failed ? NULL : job->context.reply,
                          failed ? job->work_item.err.text : NULL);

    timer_free(job->timeout);
    embeddings_clear(&job->query);
    json_free(job->context.arguments);
    json_free(job->context.reply);
    free(job->context.model);
    free(job->context.embedder_fault);
    free(job);
}

static void submit(void *context)
{
    struct kb_job *job = context;
    const struct env *env = job->user_store->env;
    job->state = KB_JOB_SUBMITTED;
    job->context.max_size = (uint64_t)settings_number(env->config->settings, "kb.max_size");
    job->context.model = embeddings_model(env);
    job->context.embedder_fault = mem_strdup(embedder_fault(job->user_store->embedder));
    work_queue_submit(job->user_store->work_queue, &job->work_item);
}

static void embed_query(void *context)
{
    struct kb_job *job = context;
    autofree char *query = operations_query(job->context.arguments);
    autofree char *model = embeddings_model(job->user_store->env);
    timer_stop(job->timeout);
    if (!model || !query[strspn(query, " \t\r\n")]) {
        submit(job);
        return;
    }
    query[utf8_floor(query, strlen(query), EMBEDDED_MAX)] = '\0';
    job->state = KB_JOB_EMBEDDING;
    job->context.query = &job->query;
    autostrv struct strv texts = {0};
    STRV_ADD(&texts, query);
    if (!embeddings_ask(&job->query, job->user_store->env, &texts, QUERY_TIMEOUT))
        submit(job);
}

static void on_embedder_progress(struct user_store *user_store)
{
    if (embedder_is_finishing(user_store->embedder))
        return;
    LIST_EACH (struct kb_job, job, &user_store->knowledge->jobs)
        if (job->user_store == user_store && job->state == KB_JOB_WAITING)
            embed_query(job);
}

static struct user_store *user_store_of(struct knowledge *knowledge, uid_t uid, struct error *err)
{
    LIST_EACH (struct user_store, user_store, &knowledge->stores)
        if (user_store->uid == uid)
            return user_store;
    struct user_store *user_store = user_store_new(knowledge->env, uid, err);
    if (user_store) {
        user_store->knowledge = knowledge;
        user_store->embedder = embedder_new(user_store, on_embedder_progress);
        TAILQ_INSERT_TAIL(&knowledge->stores, user_store, link);
    }
    return user_store;
}

static struct kb_job *job_of(const struct knowledge *knowledge, const void *asker)
{
    LIST_EACH (struct kb_job, job, &knowledge->jobs)
        if (job->request.asker == asker)
            return job;
    return NULL;
}

int knowledge_submit(struct knowledge *knowledge, const struct knowledge_request *request,
                     struct error *err)
{
    autojson struct json *arguments = request->arguments;
    bool searching = request->operation->embeds_query;
    if (request->operation->check(arguments, err) < 0)
        return -EINVAL;
    struct user_store *user_store = user_store_of(knowledge, request->uid, err);
    if (!user_store)
        return -EAGAIN;
    if (user_store->load > LOAD_MAX || job_of(knowledge, request->asker))
        return error_set(err, EBUSY,
                         "too much is being asked of the knowledge base at once; wait "
                         "for the answers, and ask again");
    struct kb_job *job = mem_alloc(sizeof *job);
    *job = (struct kb_job){
        .request = *request,
        .user_store = user_store,
        .load = json_weight(arguments) + (searching ? SEARCH_LOAD : KB_JOB_LOAD),
        .timeout = timer_new(user_store->env->loop, embed_query, job),
        .query = {.done = submit, .context = job},
        .context = {.arguments = arguments, .reply = json_new_object()},
        .work_item = {.work = work, .done = on_worked, .context = job},
    };
    arguments = NULL;
    user_store->load += job->load;
    TAILQ_INSERT_TAIL(&knowledge->jobs, job, link);
    if (!searching)
        submit(job);
    else if (embedder_is_finishing(user_store->embedder))
        timer_start(job->timeout, CATCH_UP_WAIT);
    else
        embed_query(job);
    return 0;
}

void knowledge_cancel(struct knowledge *knowledge, const void *asker, bool gone)
{
    struct kb_job *job = job_of(knowledge, asker);
    if (!job)
        return;
    if (gone)
        job->request = (struct knowledge_request){.operation = job->request.operation};
    job->work_item.unwanted = true;
    if (job->state == KB_JOB_SUBMITTED)
        return;
    timer_stop(job->timeout);
    embeddings_clear(&job->query);
    submit(job);
}

/* What was written while the endpoint was down, or before there was one, may be in any user's
 * store. */
static void find_stores(struct knowledge *knowledge)
{
    autofree char *path = mem_printf("%s/" USER_STORE_FOLDER, knowledge->env->state_folder);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uid_t uid = (uid_t)strtoul(entry->d_name, NULL, 10);
        autofree char *name = mem_printf("%u.db", uid);
        struct error err;
        if (text_equal(name, entry->d_name) && !user_store_of(knowledge, uid, &err))
            log_warning("%s/%s is not being embedded: %s", path, name, err.text);
    }
    closedir(folder);
}

void knowledge_review(struct knowledge *knowledge)
{
    autofree char *model = embeddings_model(knowledge->env);
    if (model && !knowledge->env->stopping)
        find_stores(knowledge);
    LIST_EACH (struct user_store, user_store, &knowledge->stores)
        embedder_restart(user_store->embedder);
}

struct knowledge *knowledge_new(struct env *env)
{
    struct knowledge *knowledge = mem_alloc(sizeof *knowledge);
    knowledge->env = env;
    TAILQ_INIT(&knowledge->stores);
    TAILQ_INIT(&knowledge->jobs);
    return knowledge;
}

void knowledge_free(struct knowledge *knowledge)
{
    if (!knowledge)
        return;
    LIST_EACH_SAFE (struct user_store, user_store, &knowledge->stores) {
        embedder_free(user_store->embedder);
        user_store_free(user_store);
    }
    free(knowledge);
}
