/* A limit that a run exceeded, or tried to exceed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum breach_kind {
    BREACH_WALL_TIME, /* in seconds */
    BREACH_CPU_TIME,  /* in seconds */
    BREACH_MEMORY,    /* in bytes */
    BREACH_PIDS,      /* in processes and threads */
    BREACH_DISK,      /* in bytes */
    BREACH_OUTPUT,    /* in bytes */
    BREACH_NETWORK,
};
#define BREACH_KINDS 7

#define BREACH_MIN_FREE "min_free" /* the detail of a disk breach of that setting */

/* Who detected the breach. */
enum breach_source {
    BREACH_BY_DAEMON,
    BREACH_BY_KERNEL,
    BREACH_BY_GUEST
};

struct breach {
    enum breach_kind kind;
    enum breach_source source;
    double limit;
    double observed;
    bool shared;      /* calls overlapped, so another may have caused it */
    bool stopped;     /* the run was stopped for it */
    char detail[320]; /* which folder or host */
};

/* At most one of each kind. */
struct breaches {
    struct breach items[BREACH_KINDS];
    size_t count;
};

/* Keeps the first of its kind, except that one which stopped the run replaces one which did not. */
void breach_add(struct breaches *breaches, const struct breach *breach);
const struct breach *breach_find(const struct breaches *breaches, enum breach_kind kind);
const char *breach_kind_name(enum breach_kind kind);
const char *breach_source_name(enum breach_source source);
