/* One upstream server's entry, checked, with its variables filled in. Immutable and
 * reference-counted. It holds secrets: pass what a server says through secrets_redact(). */
#pragma once

#include "daemon/upstream/confinement.h"
#include "daemon/upstream/secrets.h"

#define DEFINITION_NAME_MAX 128

struct definition {
    char *name;
    char *description; /* "" for none */
    bool shared;
    struct json *filter; /* see filter.h */
    /* Equal for two definitions of the same server, whichever client's PATH they have. */
    char *identity;

    /* A stdio server. */
    struct strv argv;
    char *program; /* where argv[0] is; NULL if it was not found on PATH */
    struct json *env;
    char *folder;
    bool own_folder; /* the entry names it */
    /* NULL on the host. Otherwise `program` is NULL, `env` is the entry's own alone, and `folder`
     * is inside the sandbox. */
    struct confinement *confinement;

    /* A Streamable HTTP server. */
    char *url;
    struct json *headers;

    struct json *secrets; /* the values of its env, headers and variables */

    /* Private. */
    unsigned references;
};

/* Fails with -ECANCELED for an entry that is valid but not to be used: one that is disabled, or
 * would start sandboxd. No error holds a value from the entry. */
int definition_parse(const char *name, const struct json *entry,
                     const struct client_env *client_env, struct definition **out,
                     struct error *err);
struct definition *definition_ref(struct definition *definition);
void definition_unref(struct definition *definition);
