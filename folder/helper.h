/* The process that protects a mounted folder, so that the daemon never touches its files.
 *
 * It reads one JSON object a line from the socket on its standard input, and answers each but the
 * first with one line:
 *
 *   {"folder", "read_only", "protect", "hide", "secrets"}   first, and once
 *   {"op": "begin", "sandbox", "init" or "engine", "mounts"}   before code runs in an idle sandbox
 *   {"op": "end", "last", "lost"}                           after a call; "last" if no other runs
 *   {"op": "end", "review"}                                 now and then, beside a background
 * process
 *
 * An answer has "notices", "events" (the same, for the user), "protects" (whether any path is
 * read-only), "links" (the first few that are so as hard links), and perhaps "error". With that may
 * come the "mounts" that a new sandbox must be started with (see launch_mounts.h). If the daemon
 * dies during a call, the helper sets aside what the code made before it exits.
 *
 * Spaces may come before an answer, or with no question open: see progress.h. */
#pragma once

/* Returns the exit status. */
int helper_main(void);
