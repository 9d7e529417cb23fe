/* Measures and deletes trees that an agent wrote, following no link. Either can take long, so the
 * daemon runs them in a helper process. Each function is such a process's main(). */
#pragma once

/* Reads a JSON array of folders on stdin, and prints an array of the bytes that each takes up. */
int tree_measure_main(void);
/* Deletes all that the folder holds, after any other process that is doing so. */
int tree_empty_main(const char *folder);
