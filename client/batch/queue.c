#include "client/batch/queue.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/text.h"
#include "client/batch/attempt.h"
#include "client/batch/progress.h"
#include "client/batch/result.h"
#include "client/complain.h"
#include "client/verb.h"

/* While this much waits for a slower job, no more jobs are read. */
#define WAITING_MAX       4096
#define WAITING_BYTES_MAX (64 * MIB)
#define POLL_MS           200
#define BYTE_ORDER_MARK   "\xEF\xBB\xBF"

struct entry {
    TAILQ_ENTRY(entry) link;
    enum {
        ENTRY_PENDING,
        ENTRY_RUNNING,
        ENTRY_DONE
    } state;
    struct batch_job job;
    struct batch_attempt attempt; /* while it is running */
    struct buf result;            /* its line of output, once it is done */
};

struct queue {
    const struct batch_settings *settings;
    struct lines input;
    size_t line_number;
    bool input_ended;
    bool wants_input;

    TAILQ_HEAD(, entry) entries; /* read, and not yet printed */
    size_t count;
    size_t running;
    size_t running_max;
    size_t waiting_bytes;
    struct batch_progress progress;
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    interrupted = number;
}

/* Takes over `result`. */
static void finish(struct queue *queue, struct entry *entry, struct json *result)
{
    queue->progress.done++;
    queue->progress.failed += !text_equal(json_get_string(result, "status"), "success");
    queue->progress.not_run += !batch_result_ran(result);
    entry->state = ENTRY_DONE;
    json_write(&entry->result, result);
    buf_add_char(&entry->result, '\n');
    queue->waiting_bytes += entry->result.length;
    batch_job_free(&entry->job);
    json_free(result);
}

static bool found_no_room(const struct json *result)
{
    const char *error = json_get_string(result, "error");
    return !batch_result_ran(result) && error && strstr(error, "max_sandboxes");
}

/* If the daemon had no room beside our other jobs, this one waits, and fewer run from now on. */
static void end_attempt(struct queue *queue, struct entry *entry, struct json *result)
{
    batch_attempt_free(&entry->attempt);
    queue->running--;
    if (queue->running && found_no_room(result)) {
        queue->running_max = queue->running;
        entry->state = ENTRY_PENDING;
        json_free(result);
    } else {
        finish(queue, entry, result);
    }
}

static void start(struct queue *queue, struct entry *entry)
{
    entry->state = ENTRY_RUNNING;
    queue->running++;
    struct json *result = batch_attempt_start(&entry->attempt, &entry->job, queue->settings->hello,
                                              queue->settings->socket_path);
    if (result)
        end_attempt(queue, entry, result);
}

static void add_line(struct queue *queue, struct line line)
{
    if (++queue->line_number == 1 && line.length && text_after(line.text, BYTE_ORDER_MARK)) {
        line.text += strlen(BYTE_ORDER_MARK);
        line.length -= strlen(BYTE_ORDER_MARK);
    }
    if (lines_is_blank(&line))
        return;
    struct entry *entry = mem_alloc(sizeof *entry);
    TAILQ_INSERT_TAIL(&queue->entries, entry, link);
    queue->count++;
    struct error err;
    if (batch_job_parse(&entry->job, &line, queue->settings->timeout, &err) == 0) {
        start(queue, entry);
        return;
    }
    error_wrap(&err, -EINVAL, "line %zu", queue->line_number);
    finish(queue, entry, batch_result_failed(entry->job.id, "validation_error", err.text));
}

static bool can_start(const struct queue *queue)
{
    return !interrupted && queue->running < queue->running_max;
}

static void start_jobs(struct queue *queue)
{
    LIST_EACH (struct entry, entry, &queue->entries)
        if (entry->state == ENTRY_PENDING && can_start(queue))
            start(queue, entry);
    queue->wants_input = false;
    while (!queue->wants_input && can_start(queue) && queue->count < WAITING_MAX &&
           queue->waiting_bytes < WAITING_BYTES_MAX) {
        struct line line;
        if (lines_next(&queue->input, &line))
            add_line(queue, line);
        else
            queue->wants_input = true;
    }
}

static void remove_entry(struct queue *queue, struct entry *entry)
{
    TAILQ_REMOVE(&queue->entries, entry, link);
    queue->count--;
    queue->waiting_bytes -= entry->result.length;
    if (entry->state == ENTRY_RUNNING)
        batch_attempt_free(&entry->attempt);
    batch_job_free(&entry->job);
    buf_free(&entry->result);
    free(entry);
}

static bool has_result(const struct queue *queue)
{
    return queue->count && TAILQ_FIRST(&queue->entries)->state == ENTRY_DONE;
}

static int print_results(struct queue *queue, struct error *err)
{
    while (has_result(queue) && !interrupted) {
        struct entry *entry = TAILQ_FIRST(&queue->entries);
        if (isatty(STDOUT_FILENO))
            batch_progress_erase(&queue->progress);
        errno = -file_write_all(STDOUT_FILENO, buf_text(&entry->result), entry->result.length);
        if (errno)
            return error_errno(err, "cannot write the results");
        remove_entry(queue, entry);
    }
    return 0;
}

static int read_input(struct queue *queue, struct error *err)
{
    ssize_t count = buf_read(&queue->input.pending, queue->settings->input, 64 * KIB);
    if (count == 0) {
        queue->input_ended = true;
        buf_add_char(&queue->input.pending, '\n'); /* the last line may have none */
    }
    errno = (int)-count;
    return count < 0 && errno != EINTR && errno != EAGAIN ? error_errno(err, "cannot read the jobs")
                                                          : 0;
}

/* Waits for input or for a running job, and handles what is ready. */
static int wait_and_receive(struct queue *queue, struct error *err)
{
    bool reads = queue->wants_input && !queue->input_ended;
    struct pollfd fds[1 + BATCH_JOBS_MAX] = {{reads ? queue->settings->input : -1, POLLIN, 0}};
    struct entry *owners[1 + BATCH_JOBS_MAX];
    nfds_t count = 1;
    LIST_EACH (struct entry, entry, &queue->entries) {
        if (entry->state != ENTRY_RUNNING)
            continue;
        owners[count] = entry;
        fds[count++] = (struct pollfd){entry->attempt.connection.fd, POLLIN, 0};
    }
    if (poll(fds, count, POLL_MS) < 0)
        return errno == EINTR ? 0 : error_errno(err, "cannot wait for the jobs");
    for (nfds_t i = 1; i < count; i++) {
        struct json *result = fds[i].revents ? batch_attempt_receive(&owners[i]->attempt) : NULL;
        if (result)
            end_attempt(queue, owners[i], result);
    }
    return fds[0].revents ? read_input(queue, err) : 0;
}

static int run_to_end(struct queue *queue, struct error *err)
{
    int result = 0;
    while (result == 0 && !interrupted) {
        start_jobs(queue);
        if (queue->input_ended && queue->wants_input && !queue->count)
            break;
        if (queue->running)
            batch_progress_draw(&queue->progress, queue->running);
        result = has_result(queue) ? print_results(queue, err) : wait_and_receive(queue, err);
    }
    return result;
}

int batch_queue_run(const struct batch_settings *settings)
{
    struct queue queue = {
        .settings = settings,
        .input = {.limit = JSONRPC_MESSAGE_MAX},
        .running_max = settings->jobs,
        .progress = batch_progress_start(),
    };
    TAILQ_INIT(&queue.entries);
    /* A second signal kills us, in case the reader of a line never takes the rest of it. */
    struct sigaction once = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);

    struct error err;
    int result = run_to_end(&queue, &err);
    LIST_EACH_SAFE (struct entry, entry, &queue.entries)
        remove_entry(&queue, entry);
    lines_free(&queue.input);
    batch_progress_finish(&queue.progress);

    if (interrupted || result == -EPIPE)
        return 128 + (interrupted ? interrupted : SIGPIPE);
    if (result < 0)
        complain("%s", err.text);
    else if (queue.progress.not_run)
        complain("%zu of %zu jobs could not be run; see \"error\" in their results",
                 queue.progress.not_run, queue.progress.done);
    return result < 0 ? EXIT_NOT_RUN : queue.progress.not_run > 0;
}
