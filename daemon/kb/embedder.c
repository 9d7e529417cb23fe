#include "daemon/kb/embedder.h"

#include <errno.h>

#include "base/log.h"
#include "base/timer.h"
#include "daemon/kb/embeddings.h"

#define BATCH_TIMEOUT 120.0 /* seconds; a local server may have to load its model */
#define FEW_PASSAGES  128

struct embedder {
    struct user_store *user_store;
    void (*progress)(struct user_store *user_store);
    struct timer *retry;
    enum {
        IDLE,
        IN_WORK_ITEM, /* which stores an answer and picks the next batch */
        ASKING,       /* `request` is under way */
        RESTING,      /* until `retry` */
    } state;
    bool woken; /* since the work item was submitted */
    int64_t waiting;
    unsigned failures;
    char *fault;
    /* A passage that was refused is offered once in each round, while others go on at once. */
    struct timer *next_round;
    unsigned rounds;
    struct news {
        bool restarted;
        bool round_began;
        size_t odd_length;
    } news; /* for the next work item */

    /* Used by the work item. */
    struct work_item work_item;
    struct news told;
    int64_t retry_below; /* the passages that this round has not come to */
    size_t odd_length;   /* of the last answer, if the stored vectors have another */
    char *model;
    struct embeddings request;
    struct kb_vectors_batch batch;
    struct kb_vectors_census census;
    size_t batch_size;
    /* A passage that was refused by itself. A trivial text is sent next, to see whose fault it is.
     */
    int64_t suspect;
};

/* Halves the batch until it holds only the refused text, or fits the endpoint's limit. */
static int narrow_down(struct embedder *embedder)
{
    size_t count = embedder->batch.texts.count;
    embedder->batch_size = (count + 1) / 2;
    embedder->suspect = count == 1 ? embedder->batch.passages[0] : 0;
    return 0;
}

/* A new vector length discards every stored vector, so two answers in a row must have it. A pause
 * follows the first, so that an endpoint whose lengths vary does not cause a busy loop. */
static int adopt(struct embedder *embedder, const struct kb_vectors *vectors, struct error *err)
{
    int clash = kb_vectors_clash(embedder->user_store->db, vectors, err);
    if (clash < 0)
        return clash;
    bool unconfirmed = clash && vectors->dimensions != embedder->odd_length;
    embedder->odd_length = unconfirmed ? vectors->dimensions : 0;
    return unconfirmed ? error_set(err, EAGAIN, "the model's vectors have changed their length")
                       : kb_vectors_adopt(embedder->user_store->db, vectors, err);
}

static int file_answer(struct embedder *embedder, struct error *err)
{
    sqlite3 *db = embedder->user_store->db;
    const struct kb_vectors *vectors = &embedder->request.vectors;
    int64_t suspect = embedder->suspect;
    embedder->suspect = 0;
    int result = embeddings_read(&embedder->request, err);
    if (result == -EMSGSIZE && !suspect)
        return narrow_down(embedder);
    if (result < 0 || (result = adopt(embedder, vectors, err)) < 0)
        return result;
    if (suspect) {
        if (suspect < embedder->retry_below)
            embedder->retry_below = suspect;
        return kb_vectors_note_refusal(db, suspect, err);
    }
    if (embedder->batch_size < KB_VECTORS_BATCH_MAX)
        embedder->batch_size++;
    result = kb_vectors_store(db, &embedder->batch, vectors, err);
    return result < 0 ? result : 1;
}

static int heed_news(struct embedder *embedder, struct error *err)
{
    const struct news *news = &embedder->told;
    if (news->round_began)
        embedder->retry_below = INT64_MAX;
    if (news->odd_length)
        embedder->odd_length = news->odd_length;
    int result = user_store_open(embedder->user_store, err);
    return result == 0 && news->restarted
               ? kb_vectors_forget_refusals(embedder->user_store->db, err)
               : result;
}

static int pick_batch(struct embedder *embedder, struct error *err)
{
    sqlite3 *db = embedder->user_store->db;
    struct kb_vectors_batch *batch = &embedder->batch;
    if (embedder->suspect) {
        STRV_ADD(&batch->texts, "test");
        return 0;
    }
    if (embedder->odd_length)
        return kb_vectors_sample(db, embedder->batch_size, batch, err);
    return kb_vectors_wanted(db, embedder->model, embedder->batch_size, embedder->retry_below,
                             batch, err);
}

/* Returns 1 if it has stored vectors. */
static int work(void *context, struct error *err)
{
    struct embedder *embedder = context;
    struct user_store *user_store = embedder->user_store;
    struct kb_vectors_batch *batch = &embedder->batch;
    int filed = heed_news(embedder, err);
    if (filed == 0 && batch->texts.count)
        filed = file_answer(embedder, err);
    strv_free(&batch->texts);
    if (filed < 0)
        return filed;
    int result = kb_vectors_count(user_store->db, embedder->model, &embedder->census, err);
    if (result == 0)
        result = pick_batch(embedder, err);
    if (!batch->texts.count)
        user_store_shed_memory(user_store);
    return result < 0 ? result : filed;
}

static void forget_batch(struct embedder *embedder)
{
    timer_stop(embedder->retry);
    embeddings_clear(&embedder->request);
    strv_free(&embedder->batch.texts);
    embedder->suspect = 0;
    embedder->state = IDLE;
}

static void submit(void *context)
{
    struct embedder *embedder = context;
    const struct env *env = embedder->user_store->env;
    free(embedder->model);
    if (!(embedder->model = embeddings_model(env)) || env->stopping) {
        forget_batch(embedder);
        return;
    }
    embedder->state = IN_WORK_ITEM;
    embedder->woken = false;
    embedder->told = embedder->news;
    embedder->news = (struct news){0};
    work_queue_submit(embedder->user_store->work_queue, &embedder->work_item);
}

static void rest(struct embedder *embedder)
{
    if (!embedder->fault)
        log_warning("the knowledge base of uid %u will be embedded later: %s",
                    embedder->user_store->uid, embedder->work_item.err.text);
    mem_replace(&embedder->fault, embedder->work_item.err.text);
    forget_batch(embedder);
    embedder->state = RESTING;
    timer_start(embedder->retry, timer_backoff(++embedder->failures));
}

static void ask(struct embedder *embedder)
{
    embedder->state = ASKING;
    if (!embeddings_ask(&embedder->request, embedder->user_store->env, &embedder->batch.texts,
                        BATCH_TIMEOUT))
        submit(embedder);
}

static void begin_round(void *context)
{
    struct embedder *embedder = context;
    embedder->news.round_began = true;
    embedder_wake(embedder);
}

/* With no batch to send, whatever still waits has been refused in this round. */
static void end_round(struct embedder *embedder)
{
    if (!embedder->waiting) {
        embedder->rounds = 0;
        timer_stop(embedder->next_round);
    } else if (!timer_running(embedder->next_round)) {
        timer_start(embedder->next_round, timer_backoff(++embedder->rounds + 1));
    }
}

static void on_worked(void *context)
{
    struct embedder *embedder = context;
    struct env *env = embedder->user_store->env;
    int result = embedder->work_item.result;
    embedder->state = IDLE;
    embedder->waiting = embedder->census.waiting;
    embeddings_clear(&embedder->request);
    if (result > 0 || (result == 0 && !embedder->waiting && !embedder->batch.texts.count)) {
        embedder->failures = 0;
        free(TAKE(embedder->fault));
    }
    if (env->stopping)
        forget_batch(embedder);
    else if (result < 0)
        rest(embedder);
    else if (embedder->batch.texts.count)
        ask(embedder);
    else if (embedder->woken)
        submit(embedder);
    else
        end_round(embedder);
    embedder->progress(embedder->user_store);
}

void embedder_wake(struct embedder *embedder)
{
    embedder->woken = true;
    if (embedder->state == IDLE)
        submit(embedder);
}

void embedder_retry_now(struct embedder *embedder)
{
    if (embedder->state == RESTING)
        forget_batch(embedder);
    embedder_wake(embedder);
}

void embedder_restart(struct embedder *embedder)
{
    timer_stop(embedder->next_round);
    if (embedder->state != IN_WORK_ITEM)
        forget_batch(embedder);
    embedder->rounds = 0;
    embedder->news.restarted = true;
    embedder_wake(embedder);
}

void embedder_check_length(struct embedder *embedder, size_t length)
{
    embedder->news.odd_length = length;
    embedder_retry_now(embedder);
}

bool embedder_is_finishing(const struct embedder *embedder)
{
    return (embedder->state == IN_WORK_ITEM || embedder->state == ASKING) &&
           embedder->waiting <= FEW_PASSAGES;
}

const char *embedder_fault(const struct embedder *embedder)
{
    return embedder->fault;
}

struct embedder *embedder_new(struct user_store *user_store,
                              void (*progress)(struct user_store *user_store))
{
    struct embedder *embedder = mem_alloc(sizeof *embedder);
    *embedder = (struct embedder){
        .user_store = user_store,
        .progress = progress,
        .retry = timer_new(user_store->env->loop, submit, embedder),
        .next_round = timer_new(user_store->env->loop, begin_round, embedder),
        .work_item = {.work = work, .done = on_worked, .context = embedder},
        .request = {.done = submit, .context = embedder},
        .batch_size = KB_VECTORS_BATCH_MAX,
    };
    return embedder;
}

void embedder_free(struct embedder *embedder)
{
    timer_free(embedder->retry);
    timer_free(embedder->next_round);
    free(embedder->model);
    free(embedder->fault);
    free(embedder);
}
