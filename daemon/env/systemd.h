/* The daemon's interface to systemd. Outside systemd, or built without it, these do nothing. */
#pragma once

#include "base/error.h"

struct event_base;
struct systemd;

/* Sends the log to the journal, with its fields, if that is where stderr leads. */
void systemd_use_journal(void);
/* The listening socket that systemd passed, or -1. */
int systemd_take_socket(void);
/* Has systemd move this process into a scope whose cgroup is delegated to it. It blocks. */
int systemd_enter_scope(struct error *err);

/* Says that the daemon is ready, and from then on feeds the watchdog from the loop. */
struct systemd *systemd_ready(struct event_base *loop);
void systemd_stopping(struct systemd *systemd);
void systemd_free(struct systemd *systemd);
