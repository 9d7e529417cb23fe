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
    struct daemon *daemon;
    TAILQ_HEAD(, shelf) shelves;
    TAILQ_HEAD(, kb_job) jobs;
};

/* A search first lets the embedder catch up, so that what was just written can be found, and then
 * has its query embedded. Every job ends with its errand. */
struct kb_job {
    TAILQ_ENTRY(kb_job) link;
    struct knowledge_request request;
    struct shelf *shelf;
    size_t load;
    enum {
        KB_JOB_WAITING,
        KB_JOB_EMBEDDING,
        KB_JOB_SUBMITTED
    } state;
    struct timer *patience;
    struct embeddings query;
    struct operation_context context;
    struct errand errand;
};

static int work(void *context, struct error *err)
{
    struct kb_job *job = context;
    int result = shelf_open(job->shelf, err);
    job->context.db = job->shelf->db;
    if (result == 0)
        result = operations_run(job->request.operation, &job->context, err);
    shelf_shed_memory(job->shelf);
    return result;
}

static void on_worked(void *context)
{
    struct kb_job *job = context;
    struct shelf *shelf = job->shelf;
    bool failed = job->errand.result < 0;
    TAILQ_REMOVE(&shelf->daemon->knowledge->jobs, job, link);
    shelf->load -= job->load;
    if (job->context.odd_length)
        embedder_doubt(shelf->embedder, job->context.odd_length);
    else if (job->context.endpoint_works && json_get_int(job->context.reply, "waiting", 0))
        embedder_rouse(shelf->embedder);
    else if (job->request.operation->changes && !failed)
        embedder_wake(shelf->embedder);
    if (job->request.done)
        job->request.done(job->request.asker, failed ? NULL : job->context.reply,
                          failed ? job->errand.err.text : NULL);

    timer_free(job->patience);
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
    const struct daemon *daemon = job->shelf->daemon;
    job->state = KB_JOB_SUBMITTED;
    job->context.max_size = (uint64_t)settings_number(daemon->config->settings, "kb.max_size");
    job->context.model = embeddings_model(daemon);
    job->context.embedder_fault = mem_strdup(embedder_fault(job->shelf->embedder));
    errands_submit(job->shelf->errands, &job->errand);
}

static void embed_query(void *context)
{
    struct kb_job *job = context;
    autofree char *query = operations_query(job->context.arguments);
    autofree char *model = embeddings_model(job->shelf->daemon);
    timer_stop(job->patience);
    if (!model || !query[strspn(query, " \t\r\n")]) {
        submit(job);
        return;
    }
    query[utf8_floor(query, strlen(query), EMBEDDED_MAX)] = '\0';
    job->state = KB_JOB_EMBEDDING;
    job->context.query = &job->query;
    autostrv struct strv texts = {0};
    STRV_ADD(&texts, query);
    embeddings_ask(&job->query, job->shelf->daemon, &texts, QUERY_TIMEOUT);
}

static void on_embedder_progress(struct shelf *shelf)
{
    if (embedder_is_finishing(shelf->embedder))
        return;
    LIST_EACH (struct kb_job, job, &shelf->daemon->knowledge->jobs)
        if (job->shelf == shelf && job->state == KB_JOB_WAITING)
            embed_query(job);
}

static struct shelf *shelf_of(struct knowledge *knowledge, uid_t uid, struct error *err)
{
    LIST_EACH (struct shelf, shelf, &knowledge->shelves)
        if (shelf->uid == uid)
            return shelf;
    struct shelf *shelf = shelf_new(knowledge->daemon, uid, err);
    if (shelf) {
        shelf->embedder = embedder_new(shelf, on_embedder_progress);
        TAILQ_INSERT_TAIL(&knowledge->shelves, shelf, link);
    }
    return shelf;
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
    struct shelf *shelf = shelf_of(knowledge, request->uid, err);
    if (!shelf)
        return -EAGAIN;
    if (shelf->load > LOAD_MAX || job_of(knowledge, request->asker))
        return error_set(err, EBUSY,
                         "too much is being asked of the knowledge base at once; wait "
                         "for the answers, and ask again");
    struct kb_job *job = mem_alloc(sizeof *job);
    *job = (struct kb_job){
        .request = *request,
        .shelf = shelf,
        .load = json_weight(arguments) + (searching ? SEARCH_LOAD : KB_JOB_LOAD),
        .patience = timer_new(shelf->daemon->site.loop, embed_query, job),
        .query = {submit, job},
        .context = {.arguments = arguments, .reply = json_new_object()},
        .errand = {.work = work, .done = on_worked, .context = job},
    };
    arguments = NULL;
    shelf->load += job->load;
    TAILQ_INSERT_TAIL(&knowledge->jobs, job, link);
    if (!searching)
        submit(job);
    else if (embedder_is_finishing(shelf->embedder))
        timer_start(job->patience, CATCH_UP_WAIT);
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
    job->errand.unwanted = true;
    if (job->state == KB_JOB_SUBMITTED)
        return;
    timer_stop(job->patience);
    embeddings_clear(&job->query);
    submit(job);
}

/* What was written while the endpoint was down, or before there was one, may be on any shelf. */
static void find_shelves(struct knowledge *knowledge)
{
    autofree char *path = mem_printf("%s/" SHELF_FOLDER, knowledge->daemon->state_folder);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uid_t uid = (uid_t)strtoul(entry->d_name, NULL, 10);
        autofree char *name = mem_printf("%u.db", uid);
        struct error err;
        if (text_equal(name, entry->d_name) && !shelf_of(knowledge, uid, &err))
            log_warning("%s/%s is not being embedded: %s", path, name, err.text);
    }
    closedir(folder);
}

void knowledge_review(struct knowledge *knowledge)
{
    autofree char *model = embeddings_model(knowledge->daemon);
    if (model && !knowledge->daemon->stopping)
        find_shelves(knowledge);
    LIST_EACH (struct shelf, shelf, &knowledge->shelves)
        embedder_restart(shelf->embedder);
}

struct knowledge *knowledge_new(struct daemon *daemon)
{
    struct knowledge *knowledge = mem_alloc(sizeof *knowledge);
    knowledge->daemon = daemon;
    TAILQ_INIT(&knowledge->shelves);
    TAILQ_INIT(&knowledge->jobs);
    return knowledge;
}

void knowledge_free(struct knowledge *knowledge)
{
    if (!knowledge)
        return;
    LIST_EACH_SAFE (struct shelf, shelf, &knowledge->shelves) {
        embedder_free(shelf->embedder);
        shelf_free(shelf);
    }
    free(knowledge);
}
