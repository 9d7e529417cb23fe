/* The paths of sandboxd's files and programs. These functions work with an empty environment, since
 * MCP clients pass on very little. Every string returned is the caller's to free. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/strv.h"

#define PATHS_SYSTEM_SOCKET "/run/sandboxd/sandboxd.sock"
#define PATHS_SOCKET_LINK   "socket"                       /* in the state folder */
#define PATHS_USUAL_SEARCH  "/usr/local/bin:/usr/bin:/bin" /* where there is no PATH */

/* The variable's value (not a copy), or NULL if it is unset or empty. */
const char *paths_variable(const char *name);

char *paths_home(void);
/* From the user database, which may be slow; NULL if it has no such user. */
char *paths_home_of(uid_t uid);
/* XDG_RUNTIME_DIR or /run/user/UID; NULL if the user has no such folder. */
char *paths_runtime_folder(void);
/* SANDBOXD_SOCKET, or else the socket of the user's own daemon. */
char *paths_socket(void);
/* Where the last daemon of a state folder said that it listens; NULL if none has. */
char *paths_published_socket(const char *state_folder);
char *paths_state_folder(void);
char *paths_in_state(const char *name);
char *paths_config(void);

/* Expands a leading "~/" and anchors a relative path at the working folder. */
char *paths_absolute(const char *path);
/* From the root, without repeated or trailing slashes. NULL if it has a "." or a "..". */
char *paths_clean(const char *path);
char *paths_parent(const char *path);
/* Whether `path` is `folder` or lies beneath it. Both are absolute and normalised. */
bool paths_within(const char *path, const char *folder);
/* Appends an absolute path's own location and its target, both with links resolved. It need not
 * exist. */
void paths_add_resolved(struct strv *paths, const char *path);
/* Looks `name` up in the folders of `search` (NULL: PATH, then the usual places). */
char *paths_find_program(const char *name, const char *search);
/* Another of our programs: the one beside this one, or else the one on PATH. */
char *paths_find_sibling(const char *name);
/* Whether this program's file has been replaced or deleted since it started. */
bool paths_self_is_gone(void);

int paths_socket_address(const char *path, struct sockaddr_un *address, struct error *err);
bool paths_socket_is_answered(const char *path);
/* Makes the socket's folder if need be, and refuses one where another user could swap it. */
int paths_prepare_socket_folder(const char *socket_path, struct error *err);
