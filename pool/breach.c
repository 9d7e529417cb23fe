#include "pool/breach.h"

const struct breach *breach_find(const struct breaches *breaches, enum breach_kind kind)
{
    for (size_t i = 0; i < breaches->count; i++)
        if (breaches->items[i].kind == kind)
            return &breaches->items[i];
    return NULL;
}

void breach_add(struct breaches *breaches, const struct breach *breach)
{
    const struct breach *known = breach_find(breaches, breach->kind);
    if (!known)
        breaches->items[breaches->count++] = *breach;
    else if (breach->stopped && !known->stopped)
        breaches->items[known - breaches->items] = *breach;
}

const char *breach_kind_name(enum breach_kind kind)
{
    static const char *const names[BREACH_KINDS] = {"wall_time", "cpu_time", "memory", "pids",
                                                    "disk",      "output",   "network"};
    return names[kind];
}

const char *breach_source_name(enum breach_source source)
{
    static const char *const names[] = {"daemon", "kernel", "guest"};
    return names[source];
}
