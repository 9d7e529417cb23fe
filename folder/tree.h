/* Measures and deletes trees that an agent wrote, following no link. Either can take long, so the
 * daemon runs them in a helper process. Each function is such a process's main(). */
#pragma once

/* Reads a JSON array on stdin, with each folder's "path" and the "target" at which a sandbox may
 * have it. Prints an array of the bytes that each takes up, with its files that have no name. */
int tree_measure_main(void);
/* Deletes all that the folder holds, after any other process that is doing so. */
int tree_empty_main(const char *folder);
