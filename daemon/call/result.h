/* The result of a call. The audit row and the reply are both made from it. */
#pragma once

#include "pool/breach.h"
#include "proto/json.h"

enum status {
    STATUS_SUCCESS,
    STATUS_ERROR,
    STATUS_TIMEOUT,
    STATUS_DENIED,
    STATUS_INVALID,
    /* Only the audit has these two. A client is told "error". */
    STATUS_CANCELLED,
    STATUS_INTERRUPTED,
};

/* A negative figure was not measured. */
struct result {
    enum status status;
    char *error;
    int exit_code;
    bool only_exit_code_failed; /* the code ran to its own end, with an exit code other than 0 */
    struct buf out;             /* valid UTF-8, and already cut to size */
    struct buf err;
    struct buf interleaved; /* the two in the order of their writes; empty unless both have text */
    uint64_t out_bytes;     /* before cutting */
    uint64_t err_bytes;
    /* For the audit, where `out` or `err` is only what a terminal would show; otherwise empty. */
    struct buf exact_out;
    struct buf exact_err;

    struct breaches breaches;
    struct strv notices; /* other things that the agent must be told */
    struct json *images; /* MCP content blocks, or NULL */
    size_t image_bytes;
    struct json *payload; /* for a caller that wants more than text: an upstream's own result */

    char *cwd; /* where an agent's shell ended, relative to the workspace; the guest's word */

    int64_t process; /* the background process that it is about, or 0 */
    bool is_running; /* that process goes on */
    bool is_relayed; /* the breaches are that process's, and are on record with its run */

    bool has_history;      /* its changes are being recorded */
    struct json *changed;  /* the first few paths; NULL if there are none */
    int64_t changed_count; /* of them all */

    double duration; /* seconds */
    double cpu;
    int64_t peak_memory;
    const char *runtime;
    char *enforcement;
};

void result_init(struct result *result);
void result_free(struct result *result);
/* Sets the status and the error, unless the result is already a failure. */
void result_fail(struct result *result, enum status status, const char *format, ...) PRINTF(3, 4);
/* Takes a worker's REPORT, within bounds: "error", "notice", "cwd", or "image" (base64) with
 * "type". */
void result_take_report(struct result *result, const struct json *report);
const char *result_status_name(enum status status);
