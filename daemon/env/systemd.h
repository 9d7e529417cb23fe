/* All that the daemon says to systemd. Outside systemd, or built without it, these do nothing. */
#pragma once

#include "base/error.h"

struct event_base;
struct service;

/* Sends the log to the journal, with its fields, if that is where stderr leads. */
void service_use_journal(void);
/* The listening socket that systemd passed, or -1. */
int service_take_socket(void);
/* Has systemd move this process into a scope whose cgroup is delegated to it. It blocks. */
int service_enter_scope(struct error *err);

/* Says that the daemon is ready, and from then on feeds the watchdog from the loop. */
struct service *service_ready(struct event_base *loop);
void service_stopping(struct service *service);
void service_free(struct service *service);
