/* The upkeep of every folder's history, whether or not a session uses it: it records the runs that
 * a crash cut short, applies the limits, and deletes a history that has been unused for max_age. */
#pragma once

/* A process's main(). It reads a recorder's setup, without a folder, on its standard input.
 * If that has "deleted", it only records in the audit that this folder's history is gone. */
int sweep_main(void);
