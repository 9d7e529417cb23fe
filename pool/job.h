/* One call that runs in a sandbox. The daemon enforces its time limits.
 *
 * A job ends exactly once, with its `done` callback, and is freed when that returns. No callback is
 * made from inside a job_*() call. */
#pragma once

#include "pool/breach.h"
#include "pool/sandbox.h"

#define JOB_FLOOD (64 * MIB)

struct job;

struct job_limits {
    double wall_time;   /* seconds */
    double cpu_time;    /* seconds; 0 is none */
    uint64_t output;    /* bytes past which it is stopped */
    bool is_long_lived; /* as a background process is; it is checked less often */
};

enum job_end {
    JOB_EXITED,    /* by itself, or killed by the kernel */
    JOB_BREACHED,  /* we stopped it; one of its breaches says why */
    JOB_CANCELLED, /* by job_cancel() */
    JOB_LOST,      /* its sandbox died while it ran */
};

struct job_outcome {
    enum job_end end;
    int exit_code; /* 128 plus `signal` if there was one; negative if unknown */
    int signal;
    double duration;     /* seconds from start to end, with any waits */
    double cpu;          /* seconds; negative if not measured */
    int64_t peak_memory; /* bytes; likewise */
    struct breaches breaches;
    const char *sandbox_lost; /* why the sandbox died, or NULL; set with any `end` */
    const struct json *done;  /* the guest's DONE message, or NULL */
};

struct job_handlers {
    void (*output)(void *context, bool is_stderr, const char *data, size_t length);
    /* Optional: a REPORT or a REQUEST from the worker. Answer each request with job_answer(). */
    void (*report)(void *context, const struct json *message);
    void (*request)(void *context, const struct json *message);
    void (*done)(void *context, const struct job_outcome *outcome);
    /* Optional: from the guest's proxy. Returns false for an invalid message. */
    bool (*outbound)(void *context, const struct json *message, const char *data, size_t length);
    /* Optional: the code has read all of its streamed input, and waits for job_give_stdin(). */
    void (*want_stdin)(void *context);
    /* Optional: an EVENT, which answers job_control(). */
    void (*event)(void *context, const struct json *message);
    /* Optional: the command has exited, and left processes running that `commands` names. The job
     * goes on with those, so this must call job_hand_over(). */
    void (*left)(void *context, const struct job_outcome *outcome, const char *commands);
};

/* The sandbox must be ready. `request` names the operation, and `body` is its bulk input. */
struct job *job_start(struct sandbox *sandbox, const struct json *request, const void *body,
                      size_t length, const struct job_limits *limits,
                      const struct job_handlers *handlers, void *context);
/* Sends SIGTERM, then SIGKILL. If the guest does not confirm the exit, the sandbox is killed. */
void job_cancel(struct job *job);
/* The job starts again, with these in the place of job_start()'s. */
void job_hand_over(struct job *job, const struct job_limits *limits,
                   const struct job_handlers *handlers, void *context);
/* Has the guest stop reading this job's output, or go on. The wait does not count towards the
 * timeout. If the guest sends much more anyway, its whole stream is left unread. */
void job_pause_output(struct job *job, bool paused);
/* Sends a CONTROL frame; docs/architecture.md lists the messages. */
void job_control(struct job *job, const struct json *message, const void *data, size_t length);
void job_answer(struct job *job, const struct json *message, const void *body, size_t length);
void job_inbound(struct job *job, const struct json *message, const void *data, size_t length);
/* An empty piece is the end of the input. A piece that was not asked for is dropped. */
void job_give_stdin(struct job *job, const void *data, size_t length);
/* Begins or ends a wait in which only the time that the code runs counts. Calls nest. */
void job_hold_clock(struct job *job, bool held);
