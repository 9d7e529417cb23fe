/* What the code of one run has asked of the daemon, and what it may ask.
 *
 * Each request becomes a task, the first member of its operation's own struct, and gets exactly one
 * answer unless the run ends first. pool/guest/codemode/rpc.py is the other end. */
#pragma once

#include "daemon/codemode/codemode.h"
#include "daemon/session/dispatch.h"
#include "daemon/upstream/instances.h"
#include "daemon/upstream/server_list_reader.h"

struct requests {
    struct call *call;
    struct job *job;
    struct server_list *server_list; /* read on first use, and then kept for the run */
    struct offload *reader;          /* of that */
    void (*ready)(void *context);
    void *context;
    TAILQ_HEAD(, task) tasks;
    size_t open;
    uint64_t calls; /* made so far */
};

struct task {
    TAILQ_ENTRY(task) link;
    struct requests *requests;
    int64_t id;
    /* Gives up the work and frees the task, now or later. It has been closed already. */
    void (*abandon)(struct task *task, const char *reason);
    bool cancellable; /* by the code, which otherwise has to wait for the answer */
};

/* An operation. `request` is valid only during the call. */
typedef void task_operation(struct requests *requests, int64_t id, const struct json *request);

/* For an operation that is listed as needing it. */
const struct server_list *task_server_list(struct requests *requests);
/* The server's entry, if the run named it in `servers`. */
const struct server_list_entry *task_find_server(struct requests *requests, const char *name,
                                                 struct error *err);
struct server *task_server(const struct requests *requests, const struct server_list_entry *entry);

/* Answers a request with `value`, which stays the caller's; or with an error if that is not NULL.
 */
void task_reply(struct requests *requests, int64_t id, const struct json *value, const char *error);
void task_open(struct task *task, struct requests *requests, int64_t id,
               void (*abandon)(struct task *task, const char *reason));
void task_close(struct task *task);
/* Replies, and closes it. The caller frees it. */
void task_answer(struct task *task, const struct json *value, const char *error);
