#include "daemon/env/systemd.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/timer.h"

#define MANAGER     "org.freedesktop.systemd1", "/org/freedesktop/systemd1", MANAGER_API
#define MANAGER_API "org.freedesktop.systemd1.Manager"
#define SCOPE_WAIT  8.0 /* seconds; a client gives a handshake about ten */

struct systemd {
    struct timer *watchdog;
    double interval;
};

static void to_journal(enum log_level level, const struct log_fields *fields, const char *message)
{
    autostrv struct strv entries = {0};
    STRV_ADD(&entries, "SYSLOG_IDENTIFIER=sandboxd");
    strv_printf(&entries, "MESSAGE=%s", message);
    strv_printf(&entries, "PRIORITY=%d", (int)level);
    if (fields->session)
        strv_printf(&entries, "SANDBOXD_SESSION=%" PRId64, fields->session);
    if (fields->run)
        strv_printf(&entries, "SANDBOXD_RUN=%" PRId64, fields->run);
    if (fields->breach)
        strv_printf(&entries, "SANDBOXD_BREACH=%s", fields->breach);

    struct iovec vectors[6];
    for (size_t i = 0; i < entries.count; i++)
        vectors[i] = (struct iovec){entries.items[i], strlen(entries.items[i])};
    sd_journal_sendv(vectors, (int)entries.count);
}

void systemd_use_journal(void)
{
    struct stat info;
    if (fstat(STDERR_FILENO, &info) < 0)
        return;
    autofree char *ours = mem_printf("%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
    if (text_equal(paths_variable("JOURNAL_STREAM"), ours))
        log_set_sink(to_journal);
}

int systemd_take_socket(void)
{
    bool given = sd_listen_fds(true) >= 1 &&
                 sd_is_socket(SD_LISTEN_FDS_START, AF_UNIX, SOCK_STREAM, true) > 0;
    return given ? SD_LISTEN_FDS_START : -1;
}

/* The user's bus is found from the uid, since a shim's environment does not name it. */
static int open_bus(sd_bus **bus)
{
    if (geteuid() == 0)
        return sd_bus_open_system(bus);
    autofree char *address = mem_printf("unix:path=/run/user/%u/bus", geteuid());
    int result = sd_bus_new(bus);
    if (result >= 0 && (result = sd_bus_set_address(*bus, address)) >= 0 &&
        (result = sd_bus_set_bus_client(*bus, true)) >= 0)
        result = sd_bus_start(*bus);
    return result;
}

struct scope {
    char *unit;
    char *outcome; /* of its start job; NULL until that has ended */
};

static int on_job_removed(sd_bus_message *message, void *context, sd_bus_error *error)
{
    struct scope *scope = context;
    const char *unit;
    const char *outcome;
    if (sd_bus_message_read(message, "uoss", NULL, NULL, &unit, &outcome) >= 0 &&
        text_equal(unit, scope->unit))
        mem_replace(&scope->outcome, outcome);
    return 0;
}

static int start_scope(sd_bus *bus, struct scope *scope, sd_bus_error *error)
{
    double give_up = clock_now() + SCOPE_WAIT;
    sd_bus_set_method_call_timeout(bus, (uint64_t)(SCOPE_WAIT * 1e6));
    int result = sd_bus_match_signal(bus, NULL, MANAGER, "JobRemoved", on_job_removed, scope);
    if (result >= 0)
        result = sd_bus_call_method(bus, MANAGER, "StartTransientUnit", error, NULL,
                                    "ssa(sv)a(sa(sv))", scope->unit, "fail", 4, "Description", "s",
                                    "sandboxd", "PIDs", "au", 1, (uint32_t)getpid(), "Delegate",
                                    "b", true, "CollectMode", "s", "inactive-or-failed", 0);
    /* The reply only says that a job is queued. The process has moved when the job is done. */
    while (result >= 0 && !scope->outcome) {
        result = clock_now() > give_up ? -ETIMEDOUT : sd_bus_process(bus, NULL);
        if (result == 0)
            result = sd_bus_wait(bus, 100000);
    }
    return result < 0 ? result : text_equal(scope->outcome, "done") ? 0 : -EIO;
}

int systemd_enter_scope(struct error *err)
{
    sd_bus *bus = NULL;
    sd_bus_error error = SD_BUS_ERROR_NULL;
    struct scope scope = {.unit = mem_printf("sandboxd-%d.scope", getpid())};
    int result = open_bus(&bus);
    if (result >= 0)
        result = start_scope(bus, &scope, &error);
    if (result < 0)
        error_set(err, -result, "systemd gave no delegated scope (%s)",
                  error.message ? error.message : strerror(-result));
    sd_bus_error_free(&error);
    sd_bus_flush_close_unref(bus);
    free(scope.unit);
    free(scope.outcome);
    return result;
}

static void feed_watchdog(void *context)
{
    struct systemd *systemd = context;
    sd_notify(false, "WATCHDOG=1");
    timer_start(systemd->watchdog, systemd->interval);
}

struct systemd *systemd_ready(struct event_base *loop)
{
    struct systemd *systemd = mem_alloc(sizeof *systemd);
    systemd->watchdog = timer_new(loop, feed_watchdog, systemd);
    sd_notify(false, "READY=1");
    uint64_t microseconds;
    if (sd_watchdog_enabled(false, &microseconds) > 0) {
        systemd->interval = (double)microseconds / 3e6;
        feed_watchdog(systemd);
    }
    return systemd;
}

void systemd_stopping(struct systemd *systemd)
{
    sd_notify(false, "STOPPING=1");
    timer_stop(systemd->watchdog);
}

void systemd_free(struct systemd *systemd)
{
    if (systemd)
        timer_free(systemd->watchdog);
    free(systemd);
}
