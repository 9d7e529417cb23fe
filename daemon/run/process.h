/* A workspace's background processes, as the `process` tool sees them: the output that has not been
 * read, the input that has not been taken, and how each ended. The executor runs their calls.
 *
 * The workspace owns them. It keeps the last few that have ended. */
#pragma once

#include "daemon/run/transcript.h"
#include "daemon/workspace/workspace.h"

#define PROCESS_INPUT_MAX (1 * MIB) /* sent, and not yet taken by the guest */

struct job;

/* Whoever waits for something of a process. Each callback may remove its own watcher. */
struct process_watcher {
    TAILQ_ENTRY(process_watcher) link;
    int port; /* one that it waits for, or 0 */
    void (*output)(struct process_watcher *watcher, bool is_stderr, const char *data,
                   size_t length);
    /* The process has ended, or something listens on `port`. */
    void (*done)(struct process_watcher *watcher);
};

struct process {
    TAILQ_ENTRY(process) link;
    struct workspace *workspace;
    int64_t id;    /* its run's */
    char *command; /* the start of it, on one line, without secrets */
    double started;
    bool has_tty;
    bool takes_input;
    bool reads_secret; /* its terminal is set as for a password, by the guest's last word */

    struct call *call; /* NULL once it has ended */
    struct job *job;   /* NULL unless its code is running */
    struct result end; /* once it has ended; without its output */

    /* Private. */
    struct transcript unread;
    struct buf cut_character[2]; /* the first bytes of one, at the end of each stream */
    size_t untaken_input;
    TAILQ_HEAD(, process_watcher) watchers;
};

TAILQ_HEAD(processes, process);

/* Returns -errno, and the cause, if the call's workspace may have no more of them. */
int process_check_room(const struct call *call, struct error *err);
struct process *process_new(struct call *call, bool has_tty, bool takes_input);
/* NULL if the workspace has none with that id. */
struct process *process_find(const struct workspace *workspace, int64_t id);
/* Such as "running" or "ended with exit code 1". The caller frees it. */
char *process_describe_state(const struct process *process);

/* These three are for the executor. */
void process_take_output(struct process *process, bool is_stderr, const char *data, size_t length);
void process_take_event(struct process *process, const struct json *event);
/* Its call's result is final. If that result answers the caller, the process is freed. */
void process_end(struct process *process);

/* Moves the unread output into `result`, and says there whether and how the process has ended. */
void process_read(struct process *process, struct result *result);
/* Whether the unread output, as a result would show it, has that text. */
bool process_has_unread(const struct process *process, const char *text);
/* On a terminal, a newline is the Enter key. Elsewhere, a Ctrl-D at the end closes the input. */
int process_send_input(struct process *process, const char *data, size_t length, struct error *err);
/* `name` is such as "SIGTERM". */
int process_send_signal(struct process *process, const char *name, struct error *err);
void process_watch(struct process *process, struct process_watcher *watcher);
void process_unwatch(struct process *process, struct process_watcher *watcher);
