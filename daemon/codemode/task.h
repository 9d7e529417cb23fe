/* What the code of one run has asked of the daemon, and what it may ask.
 *
 * Each request becomes a task, the first member of its operation's own struct, and gets exactly one
 * answer unless the run ends first. pool/guest/exchange.py is the other end. */
#pragma once

#include "daemon/codemode/requests.h"
#include "daemon/upstream/instances.h"
#include "daemon/upstream/server_list_reader.h"

struct bridge {
    struct call *call;
    struct job *job;
    struct lineup *lineup;  /* read at first need, and then kept for the run */
    struct offload *reader; /* of that */
    void (*ready)(void *context);
    void *context;
    TAILQ_HEAD(, task) tasks;
    size_t open;
    uint64_t calls; /* made so far */
};

struct task {
    TAILQ_ENTRY(task) link;
    struct bridge *bridge;
    int64_t id;
    /* Gives up the work and frees the task, now or later. It has been closed already. */
    void (*abandon)(struct task *task, const char *reason);
    bool cancellable; /* by the code, which otherwise has to wait for the answer */
};

/* An operation. `request` is valid only during the call. */
typedef void task_operation(struct bridge *bridge, int64_t id, const struct json *request);

/* For an operation that is listed as needing it. */
const struct lineup *task_lineup(struct bridge *bridge);
/* The server's entry, if the run named it in `servers`. */
const struct lineup_entry *task_find_server(struct bridge *bridge, const char *name,
                                            struct error *err);
struct server *task_server(const struct bridge *bridge, const struct lineup_entry *entry);

/* Answers a request with `value`, which stays the caller's; or with an error if that is not NULL.
 */
void task_reply(struct bridge *bridge, int64_t id, const struct json *value, const char *error);
void task_open(struct task *task, struct bridge *bridge, int64_t id,
               void (*abandon)(struct task *task, const char *reason));
void task_close(struct task *task);
/* Replies, and closes it. The caller frees it. */
void task_answer(struct task *task, const struct json *value, const char *error);
