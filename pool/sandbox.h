/* One sandbox's life: start it, carry frames to and from its guest, notice its end, clear up.
 *
 * The guest is not trusted. A frame that is malformed or unexpected ends the sandbox, and harms
 * nothing else. No callback is made from inside sandbox_new() or sandbox_free(). */
#pragma once

#include "base/list.h"
#include "pool/breach.h"
#include "pool/bytecode.h"
#include "pool/cgroup.h"
#include "pool/enforcement.h"
#include "proto/frame.h"

struct sandbox;

struct sandbox_handlers {
    void (*ready)(void *context);
    /* What the start is waiting for. */
    void (*progress)(void *context, const char *message);
    /* It failed to start, or died. The owner frees it here; its channels are told next. */
    void (*lost)(void *context, const char *reason);
};

/* The frames of one call. Whoever opens it owns it, and closes it before the sandbox is freed or
 * when told that the sandbox is lost. */
struct channel {
    /* Returns false for an invalid frame. */
    bool (*received)(void *context, const struct frame *frame);
    void (*lost)(void *context, const char *reason);
    /* See sandbox_report_breach(). It may not close the channel. */
    void (*breached)(void *context, const struct breach *breach);
    void *context;

    /* Set by the sandbox. */
    uint32_t id;
    unsigned overlaps;     /* how many other channels have been open at the same time */
    unsigned neighbours;   /* how many of those are open now */
    double neighbours_cpu; /* CPU seconds charged to the closed ones */
    bool is_long_lived;    /* see sandbox_prolong() */
    bool met_long_lived;   /* one of the others was */
    TAILQ_ENTRY(channel) link;
};

/* `runtime_state` is what the spec's runtime returned from its open(). */
struct sandbox *sandbox_new(const struct pool_env *pool_env, struct spec *spec, void *runtime_state,
                            struct bytecode_cache *bytecode,
                            const struct sandbox_handlers *handlers, void *context);
/* Before it starts: has its guest put off the preparations that cost more than they save in one
 * call, until that call is over or it is told to warm its imports. */
void sandbox_hurry(struct sandbox *sandbox);
/* Before it starts; see pool/zygote.h. The `zygote` is ready. */
void sandbox_make_zygote(struct sandbox *sandbox);
void sandbox_fork_from(struct sandbox *sandbox, const struct sandbox *zygote);
/* Ends it in the background, and calls `gone` when nothing is left of it. */
void sandbox_free(struct sandbox *sandbox, void (*gone)(void *context), void *context);
/* Kills it now; the `lost` callbacks are made before this returns. */
void sandbox_abort(struct sandbox *sandbox, const char *reason);
/* Stops its calls, for a limit that was measured from outside. */
void sandbox_report_breach(struct sandbox *sandbox, const struct breach *breach);

bool sandbox_is_ready(const struct sandbox *sandbox);
const char *sandbox_name(const struct sandbox *sandbox);
const struct spec *sandbox_spec(const struct sandbox *sandbox);
const struct pool_env *sandbox_pool_env(const struct sandbox *sandbox);
/* Known once it is ready. */
const struct enforcement *sandbox_enforcement(const struct sandbox *sandbox);

void sandbox_open(struct sandbox *sandbox, struct channel *channel);
/* Marks an open channel's call as one that has no limit on CPU time, and may outlast all others. */
void sandbox_prolong(struct sandbox *sandbox, struct channel *channel);
/* `cpu` is the seconds that its call is known to have used. */
void sandbox_close(struct sandbox *sandbox, struct channel *channel, double cpu);
void sandbox_send(struct sandbox *sandbox, const struct channel *channel, enum frame_type type,
                  const struct json *message, const void *body, size_t length);
/* Bytes sent that the guest has not read. */
size_t sandbox_backlog(const struct sandbox *sandbox);
/* Stops reading the guest's frames, which blocks code that prints; or resumes reading. */
void sandbox_pause(struct sandbox *sandbox, bool paused);
/* The seconds for which it has been paused, in all. */
double sandbox_paused_time(const struct sandbox *sandbox);
/* The host's pid of its init, or 0 if that is not known, as with an engine. */
pid_t sandbox_init_pid(const struct sandbox *sandbox);

/* Read from the cgroup, or where that is an engine's, as the guest last relayed them. */
struct counters sandbox_counters(const struct sandbox *sandbox);
void sandbox_relay_counters(struct sandbox *sandbox, const struct json *counters);
/* The most memory that the sandbox has held, or 0 if that is not known. */
uint64_t sandbox_peak_memory(const struct sandbox *sandbox);
/* Under a CPU quota, busy processes can use up every period before init's turn comes: in Linux 7.2
 * they do, whatever their nice value. A longer period reaches it; a pod's cannot be changed.
 * Returns false if there is no quota, or this has been done before. */
bool sandbox_lengthen_cpu_period(struct sandbox *sandbox);
