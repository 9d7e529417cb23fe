/* A profile's settings, with what is worked out from them. Immutable and reference-counted, so a
 * call keeps the one that it started under across a reload. */
#pragma once

#include "daemon/config/client_hello.h"
#include "daemon/config/identity.h"
#include "daemon/config/policy.h"
#include "daemon/config/settings.h"
#include "daemon/net/allowlist.h"
#include "pool/spec.h"

struct profile {
    char *name;
    struct settings *settings;
    struct spec *spec;
    struct json *users; /* for identity_is_listed() */
    unsigned references;
    struct policy *policy;
    struct allowlist *allowlist;
    char *kept; /* the name of the session's kept workspace, or NULL */
};

/* The host folders that a session was allowed. Each member may be NULL. */
struct session_folders {
    const char *workspace;
    const char *inode; /* of `workspace`: a sandbox must not outlast a folder that was replaced */
    const struct json *mounts;
};

/* Takes over `settings`, whether it succeeds or not. */
struct profile *profile_new(const char *name, struct settings *settings, struct error *err);
/* The profile as one session has it, given the "env" and "limits" of its hello, and its
 * folders. What that peer may not change is left as it is, and named in
 * `warnings`. */
struct profile *profile_for_session(const struct profile *base, const struct client_hello *hello,
                                    const struct identity *peer,
                                    const struct session_folders *folders, struct strv *warnings,
                                    struct error *err);
struct profile *profile_ref(struct profile *profile);
void profile_unref(struct profile *profile);

bool profile_equal(const struct profile *a, const struct profile *b);
bool profile_has_background(const struct profile *profile);
bool profile_admits(const struct profile *profile, const struct identity *peer);
bool profile_offers(const struct profile *profile, const char *tool);
/* Checks a call with valid arguments against the profile's `tools` and policy. */
struct verdict profile_judge(const struct profile *profile, const struct tool *tool,
                             const char *name, const struct json *arguments, bool inner);
/* The timeout of a call that asks for `seconds`. 0 gives the default. */
double profile_timeout(const struct profile *profile, double seconds);
/* Whether a rule of its policy for that tool has a "match". */
bool profile_matches_arguments(const struct profile *profile, const char *tool);
/* Whether its kept workspace is named after a folder, and it mounts none. */
bool profile_lacks_its_folder(const struct profile *profile);
