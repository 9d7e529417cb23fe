/* The runs that are going on in a folder, across all the processes that record it.
 *
 * Each process has a file in the store's running/, and holds a lock on it while it lives. So a file
 * without a lock names the runs that a crash cut short. The caller holds the store's lock. */
#pragma once

#include "proto/json.h"

struct running;

/* `hide` has the globs that this process's runs cannot reach. Returns NULL on failure. */
struct running *running_open(const char *store_path, const struct json *hide, struct error *err);
/* NULL is allowed. */
void running_close(struct running *running);
/* `start` is from arrivals_now(). */
int running_add(struct running *running, int64_t run, bool is_background, int64_t start,
                struct error *err);
/* A `run` of 0 stands for all of this process's. */
int running_remove(struct running *running, int64_t run, struct error *err);
/* How many this process has. */
size_t running_count(const struct running *running);

/* For standby.h: the file, what the daemon writes to it, and how its owner takes that in. A `run`
 * of 0 is none. Such a process hides nothing. */
int running_fd(const struct running *running);
bool running_write_only_run(int fd, int64_t run, int64_t start);
void running_reload(struct running *running);

/* An array with an object for each process: its "runs", its "hide", the "start" of its latest
 * run, and if it has died, the "abandoned" file. */
struct json *running_list(const char *store_path);
/* `process` is an item of such a list. */
bool running_is_background(const struct json *process, int64_t run);
/* The latest start of a process in such a list that has runs; 0 if none has. */
int64_t running_latest_start(const struct json *list);
/* Deletes the abandoned files of such a list. */
void running_clear_abandoned(const struct json *list);
