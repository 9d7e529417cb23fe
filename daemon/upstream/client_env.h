/* What upstream servers take from whoever they are started for.
 *
 * That is the client's environment and working folder if it has the daemon's uid, and otherwise the
 * daemon's own. Servers run on the host, so nothing here points into a folder that the client's
 * sandbox can write. The struct only borrows what it points to. */
#pragma once

#include "proto/json.h"

struct surroundings {
    bool owner;
    const struct json *env; /* the client's, or NULL */
    const char *cwd;        /* likewise */
    const char *writable;   /* the host folder that its sandbox can change, or NULL */
};

/* `hello` has the client's "env" and "cwd". */
struct surroundings surroundings_of(bool owner, const struct json *hello, const char *writable);

/* The client's value, or else the daemon's, or else NULL. */
const char *surroundings_variable(const struct surroundings *surroundings, const char *name);
/* The same for a ${VAR}, but never from an environment that the daemon inherited from whichever
 * client happened to start it. */
const char *surroundings_secret(const struct surroundings *surroundings, const char *name);
void surroundings_note_started_by_client(void);
bool surroundings_is_writable(const struct surroundings *surroundings, const char *path);
/* The caller frees what these return. */
char *surroundings_folder(const struct surroundings *surroundings);
/* Expands a leading "~/" and anchors a relative path at the client's working folder. */
char *surroundings_absolute(const struct surroundings *surroundings, const char *path);
/* The few variables that every server gets, as an object. */
struct json *surroundings_environment(const struct surroundings *surroundings);
