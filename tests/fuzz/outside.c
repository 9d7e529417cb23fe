#include "tests/fuzz/outside.h"

#include <curl/curl.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/offload.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/work_queue.h"
#include "daemon/config/host_folder_check.h"
#include "daemon/net/lookup.h"
#include "db/audit_reserve.h"
#include "pool/cgroup_root.h"
#include "pool/pool.h"
#include "pool/runtime.h"
#include "tests/fuzz/fuzz.h"

WRAP(audit_reserve_make);
WRAP(cgroup_root_needs_delegation);
WRAP(cgroup_root_open);
WRAP(curl_multi_add_handle);
WRAP(event_base_dispatch);
WRAP(host_folder_check_start);
WRAP(lookup_cancel);
WRAP(lookup_start);
WRAP(offload_abandon);
WRAP(offload_start);
WRAP(pool_new);
WRAP(runtime_choose);
WRAP(runtimes);
WRAP(spawn_start);
WRAP(work_queue_submit);

/* glibc declares it with a union that ISO C does not allow. */
int real_connect(int fd, const union address_socket *to, socklen_t size) __asm__("__real_connect");
int fake_connect(int fd, const union address_socket *to, socklen_t size) __asm__("__wrap_connect");

struct outside *outside;

static int launch(void *state, struct launch *launch, struct error *err)
{
    if (outside->start_guest(fcntl(launch->spawn.fds[0], F_DUPFD_CLOEXEC, 0)))
        return 0;
    return error_set(err, EAGAIN, "no more guests are started");
}

static const struct runtime pretence = {
    .name = "pretence", .has_engine = true, .start_timeout = 600, .launch = launch};

const struct runtime *const fake_runtimes[] = {&pretence, NULL};

const struct runtime *fake_runtime_choose(const char *name, bool needs_engine, struct error *err)
{
    return outside ? &pretence : real_runtime_choose(name, needs_engine, err);
}

struct pool *fake_pool_new(const struct pool_env *pool_env)
{
    HOLDS(outside); /* a pool has no runtime but ours */
    outside->loop = pool_env->loop;
    return real_pool_new(pool_env);
}

int fake_event_base_dispatch(struct event_base *loop)
{
    if (outside)
        outside->drive();
    return real_event_base_dispatch(loop);
}

/* Filling it would take a fifth of an input's time. */
void fake_audit_reserve_make(const char *path)
{
    if (!outside)
        real_audit_reserve_make(path);
}

bool fake_cgroup_root_needs_delegation(void)
{
    return !outside && real_cgroup_root_needs_delegation();
}

int fake_cgroup_root_open(const char *instance, struct cgroup_root **out, struct error *err)
{
    if (!outside)
        return real_cgroup_root_open(instance, out, err);
    error_set(err, EPERM, "no cgroup is made");
    *out = NULL;
    return 0;
}

pid_t fake_spawn_start(const struct spawn *spawn, struct error *err)
{
    return outside ? error_set(err, EPERM, "no program is started") : real_spawn_start(spawn, err);
}

struct offload *fake_host_folder_check_start(const struct config *config,
                                             const struct pool_env *pool_env,
                                             const struct identity *identity,
                                             const struct client_hello *hello, folder_checked *done,
                                             void *context, struct error *err)
{
    if (!outside ||
        (!hello->mounts && (!hello->folder || text_equal(hello->folder, outside->folder))))
        return real_host_folder_check_start(config, pool_env, identity, hello, done, context, err);
    error_set(err, EPERM, "no folder is mounted");
    return NULL;
}

CURLMcode fake_curl_multi_add_handle(CURLM *multi, CURL *easy)
{
    if (outside) {
        HOLDS(curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, outside->web_socket) == CURLE_OK);
        curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    }
    return real_curl_multi_add_handle(multi, easy);
}

int fake_connect(int fd, const union address_socket *to, socklen_t size)
{
    struct address address;
    int ends[2];
    if (!outside || to->any.sa_family == AF_UNIX)
        return real_connect(fd, to, size);
    HOLDS(address_from_socket(to, &address));
    HOLDS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
    HOLDS(dup3(ends[0], fd, O_CLOEXEC) == fd && close(ends[0]) == 0);
    if (outside->connect(ends[1], &address, ntohs(to->v4.sin_port)))
        return 0;
    errno = ECONNREFUSED;
    return -1;
}

struct lookup {
    struct timer *timer;
    struct destination place;
    lookup_done *done;
    void *context;
};

static void answer_lookup(void *context)
{
    autofree struct lookup *lookup = context;
    timer_free(lookup->timer);
    lookup->done(lookup->context, &lookup->place,
                 lookup->place.address_count ? NULL : "no such host");
}

struct lookup *fake_lookup_start(struct event_base *loop, const struct destination *destination,
                                 lookup_done *done, void *context, struct error *err)
{
    if (!outside)
        return real_lookup_start(loop, destination, done, context, err);
    struct lookup *lookup = mem_alloc(sizeof *lookup);
    *lookup = (struct lookup){timer_new(loop, answer_lookup, lookup), *destination, done, context};
    outside->look_up(&lookup->place);
    timer_start(lookup->timer, 0);
    return lookup;
}

void fake_lookup_cancel(struct lookup *lookup)
{
    if (!outside) {
        real_lookup_cancel(lookup);
    } else if (lookup) {
        timer_free(lookup->timer);
        free(lookup);
    }
}

struct offload {
    struct timer *timer;
    const struct offload_type *type;
    void *job;
    void (*done)(void *context, void *job);
    void *context;
};

void fake_offload_abandon(struct offload *offload)
{
    if (!outside) {
        real_offload_abandon(offload);
    } else if (offload) {
        offload->type->free(offload->job);
        timer_free(offload->timer);
        free(offload);
    }
}

static void run_offload(void *context)
{
    struct offload *offload = context;
    offload->type->work(offload->job);
    offload->done(offload->context, offload->job);
    fake_offload_abandon(offload);
}

struct offload *fake_offload_start(struct event_base *loop, const struct offload_type *type,
                                   void *job, void (*done)(void *context, void *job), void *context,
                                   struct error *err)
{
    if (!outside)
        return real_offload_start(loop, type, job, done, context, err);
    struct offload *offload = mem_alloc(sizeof *offload);
    *offload = (struct offload){timer_new(loop, run_offload, offload), type, job, done, context};
    timer_start(offload->timer, 0);
    return offload;
}

static void run_item(evutil_socket_t fd, short what, void *context)
{
    struct work_item *item = context;
    item->result = item->unwanted ? error_set(&item->err, ECANCELED, "it was cancelled")
                                  : item->work(item->context, &item->err);
    item->done(item->context);
}

void fake_work_queue_submit(struct work_queue *queue, struct work_item *item)
{
    if (outside)
        event_base_once(outside->loop, -1, EV_TIMEOUT, run_item, item, NULL);
    else
        real_work_queue_submit(queue, item);
}
