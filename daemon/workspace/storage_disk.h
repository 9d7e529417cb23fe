/* The folders of throwaway workspaces on disk, in throwaway/ in the state folder. */
#pragma once

#include "daemon/workspace/workspace.h"

/* The folder for the session with this token. It is made when a sandbox needs it. */
char *storage_disk_folder(const struct env *env, const char *token);
/* Keeps the folder, if the workspace has one, for its session to resume after a restart. */
void storage_disk_park(const struct workspace *workspace);
/* Whether that session's folder was parked. From now on it is not. */
bool storage_disk_unpark(const struct workspace *workspace);
/* Deletes every folder that none of `all` uses, unless it is parked for one of `sessions`, which
 * are ids in decimal. */
void storage_disk_sweep(const struct env *env, const struct workspace_list *all,
                        const struct strv *sessions);
