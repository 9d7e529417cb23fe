/* The helper process that puts back what runs changed in a folder. The daemon starts it as a run of
 * the workspace, so its own changes are recorded like any other's.
 *
 * It reads one JSON object on its standard input:
 *
 *   "state", "folder"            the state folder, and the host's path of /workspace
 *   "runs", "session", "since",  which runs; see db/audit_undo.h
 *   "uid", "profile", "kept"
 *   "force", "dry_run"
 *   "protect", "hide"            for an agent's undo of a mounted folder
 *   "advice"                     a sentence on what to do about conflicts
 *   "room"                       about how many bytes the text may take
 *
 * It prints one with "text", "changed" (a count of paths) and perhaps "error". On SIGTERM, or if
 * the daemon dies, it stops after the path that it is at. */
#pragma once

/* Returns the exit status. */
int undo_main(void);
