/* The process that records a workspace's folder, so that the daemon never touches its files.
 *
 * It reads one JSON object a line from the socket on its standard input. The first is the setup of
 * its recorder (see recorder.h). It answers the others with one line each:
 *
 *   {"op": "update"}
 *   {"op": "begin" or "begin background", "run"}
 *   {"op": "end", "run"}      the answer is also the run's summary (see summary.h)
 *   {"op": "rest"}            has no answer; it gives back memory before a long wait
 *
 * While it works on an answer, it sends spaces (see progress.h).
 *
 * If the setup has "stands_by", standard output is a datagram socket, and an answer that has "lent"
 * comes after a message there (see standby.h).
 *
 * An answer has the number of "paths" in the folder, and "gap" if some content is not stored. After
 * one with "error", the helper exits. If the daemon dies during a run, the helper records what that
 * run changed. */
#pragma once

/* Returns the exit status. */
int history_helper_main(void);
