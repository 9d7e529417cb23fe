/* The folders that can hold parked files. The first is parked/ in the state folder. The others are
 * for when the daemon has to stop and that cannot be written: one beside the socket, and one in
 * /dev/shm. Their names end in random letters, so that no other user can take them first. They do
 * not outlast a reboot, but neither does a session. */
#pragma once

#include "daemon/env/env.h"

#define PARKING_PLACES 3

/* Looks for the folders that an earlier daemon left. Call it with the state folder's lock held. */
struct parking_places *parking_places_new(const struct env *env);
void parking_places_free(struct parking_places *places);

/* One of the others has its path only from when it is made until it is removed. */
char *parking_places_path(const struct env *env, unsigned place);
/* The same, but NULL for one of the others, unless it exists and is this user's alone. */
char *parking_places_find(const struct env *env, unsigned place);
/* Makes the folder if need be. Returns 0 or -errno. */
int parking_places_make(const struct env *env, unsigned place);
/* Removes those of the others that are empty. */
void parking_places_tidy(const struct env *env);
