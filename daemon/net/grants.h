/* The hosts that a user has allowed beyond network.allow, stored in network/UID.json in the state
 * folder. The file is read at each use, so a change needs no reload. */
#pragma once

#include <sys/types.h>

#include "proto/json.h"

struct grant {
    const char *host; /* an allowlist entry */
    const char *profile;
    const char *workspace; /* a host folder, a kept workspace's name, or NULL for the profile */
};

/* An array of objects with the members of struct grant. */
struct json *grants_load(const char *state_folder, uid_t uid, struct error *err);
/* Whether `row` of that array has each member of `filter` that is not NULL. */
bool grants_match(const struct json *row, const struct grant *filter);

int grants_add(const char *state_folder, uid_t uid, const struct grant *grant, struct error *err);
/* Removes those that match, and returns how many they were. */
int grants_forget(const char *state_folder, uid_t uid, const struct grant *filter,
                  struct error *err);
