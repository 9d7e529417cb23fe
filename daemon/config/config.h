/* The config file, read and checked as a whole. Nothing in it changes afterwards. */
#pragma once

#include "daemon/config/profile.h"
#include "daemon/config/redaction.h"

#define CONFIG_DEFAULT_PROFILE "default"

struct config {
    char *path;
    bool found; /* none is needed */
    struct settings *settings;
    struct redaction *redaction;
    struct profile **profiles; /* the default first */
    size_t profile_count;
};

/* The daemon's environment sets the defaults, and the file overrides them. */
struct config *config_load(const char *path, struct error *err);
void config_free(struct config *config);

/* The profile of that name, or with NULL the default, if this peer may use it. */
struct profile *config_profile(const struct config *config, const char *name,
                               const struct identity *peer, struct error *err);
/* Whether any profile admits this peer; with NULL, anyone but the daemon's owner. */
bool config_serves(const struct config *config, const struct identity *peer);
