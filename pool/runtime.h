/* A way of starting sandboxes.
 *
 * To the rest of the pool a sandbox is one child process, the launcher, whose stdin and stdout lead
 * to the guest. A runtime says how to start that process and how to clear up after it.
 *
 * The order of calls is open; then for each sandbox prepare, launch, perhaps diagnose, and remove;
 * and last close. `idle` is called whenever the daemon becomes idle. None may block. Only `launch`
 * is required. */
#pragma once

#include "base/child.h"
#include "base/list.h"
#include "pool/pool_env.h"

struct host_paths;
struct spec;

/* A sandbox that waits for its runtime: to be ready, or to say what became of it. The sandbox owns
 * it. */
struct runtime_waiter {
    TAILQ_ENTRY(runtime_waiter) link; /* the runtime's to use */
    struct spec *spec;
    const char *name;   /* as in struct launch */
    bool out_of_memory; /* diagnose() sets it if that was the cause */
    /* What is being waited for, such as an image's download. */
    void (*progress)(struct runtime_waiter *waiter, const char *message);
    /* If `failure` is NULL, this launches the sandbox before it returns. It may free the waiter. */
    void (*done)(struct runtime_waiter *waiter, const char *failure);
    void *context;
};

/* What a runtime is asked to launch. */
struct launch {
    const struct pool_env *pool_env;
    const struct spec *spec;
    const struct host_paths *paths;
    const char *name; /* unique; lower-case letters, digits and hyphens */
    bool is_zygote;
    /* With the guest's descriptors and its cgroups filled in. The runtime adds the rest. */
    struct spawn spawn;
    /* The launcher's, for runtime_start() to pass on with `context`. */
    child_exited *exited;
    /* Kills the launcher, if the runtime learns that its sandbox is lost. Valid until remove(). */
    void (*kill)(void *context);
    void *context;
    struct child *child; /* set by runtime_start() */
};

struct runtime {
    const char *name;
    /* An engine applies the limits, and the guest reads them back; otherwise the daemon does. */
    bool has_engine;
    /* The runtime cannot remove the network, so the guest must block it and report whether it
     * did. */
    bool has_network;
    /* A storage on disk is a volume claim (see runtime/claim.h), and not a folder of this host. */
    bool has_claims;
    bool has_zygotes;     /* see pool/zygote.h */
    double start_timeout; /* seconds from launch until the guest must be ready */

    /* Refuses a spec that it could never launch. */
    int (*check)(const struct spec *spec, struct error *err);
    /* Called once, when the daemon starts. It removes what a killed daemon left behind. It returns
     * the `state` that the others are given. */
    void *(*open)(const struct pool_env *pool_env);
    /* Calls the waiter's `done` once, and perhaps before returning, unless it is cancelled first.
     */
    void (*prepare)(void *state, struct runtime_waiter *waiter);
    void (*cancel)(void *state, struct runtime_waiter *waiter);
    /* Fills in launch->spawn and returns runtime_start(launch, err). */
    int (*launch)(void *state, struct launch *launch, struct error *err);
    /* The guest never became ready. Returns a message for the user, from the tail of the launcher's
     * stderr and its exit status (-1 if it is still running). */
    char *(*explain)(void *state, const struct spec *spec, const char *output, int status);
    /* A sandbox that was ready has died. As prepare(), but `done` is given the reason. */
    void (*diagnose)(void *state, struct runtime_waiter *waiter);
    /* For a runtime with an engine: see sandbox_lengthen_cpu_period(). */
    void (*lengthen_cpu_period)(void *state, const struct spec *spec, const char *name);
    /* Makes sure that the sandbox is gone, when ending its launcher would not. `exited`: the
     * launcher has ended by itself, with status 0, or could not be started. */
    void (*remove)(void *state, const struct spec *spec, const char *name, bool exited);
    /* The daemon is idle and has no sandbox left, so the engine may be stopped. */
    void (*idle)(void *state);
    /* Work under way, such as removals, may go on; the event loop waits for it. */
    void (*close)(void *state);
};

/* Ends with NULL. */
extern const struct runtime *const runtimes[];

/* The runtime that a profile's "runtime" stands for. */
const struct runtime *runtime_choose(const char *name, bool needs_engine, struct error *err);
int runtime_start(struct launch *launch, struct error *err);
/* What `explain` returns when the launcher printed nothing useful. */
char *runtime_explain_silence(const struct runtime *runtime, int status);
