/* Keeps sandboxes started ahead of need, and leases each of them once.
 *
 * There is one warm set for each distinct spec, and it lasts while it has a warm request. A lease
 * is the set's oldest sandbox that is ready, or else its oldest; an empty set means a cold start.
 * When the lease ends, the sandbox is destroyed. A set grows while leases have to wait for it, and
 * shrinks back afterwards. If many have to wait, it forks its sandboxes from a zygote. */
#pragma once

#include "pool/sandbox.h"

struct pool;
struct warm_request;
struct lease;

struct pool *pool_new(const struct pool_env *pool_env);
/* Every warm request and lease must have been released. Warm sandboxes end in the background. */
void pool_free(struct pool *pool);
/* Warm sandboxes count towards the limit, and are evicted when a lease needs room. */
void pool_set_limit(struct pool *pool, size_t most);

/* Asks for `warm` sandboxes of this spec to be kept. `label` names the set in pool_describe(). */
struct warm_request *pool_request_warm(struct pool *pool, struct spec *spec, unsigned warm,
                                       const char *label);
void pool_release_warm(struct warm_request *request);
/* Resumes keeping the set's sandboxes warm, if that had stopped. A lease does this too. */
void pool_wake(struct warm_request *request);

/* The handlers are the sandbox's own, except that the lease is already gone when `lost` is called.
 */
struct lease *pool_lease(struct warm_request *request, const struct sandbox_handlers *handlers,
                         void *context, struct error *err);
/* It may be exchanged for another until it is ready. */
struct sandbox *pool_leased(const struct lease *lease);
void pool_release(struct lease *lease);

/* Replaces every warm sandbox. */
void pool_renew(struct pool *pool);
/* Ends the warm sandboxes; each set starts more after its next lease. Once no lease is left
 * either, engines may stop. */
void pool_sleep(struct pool *pool);

size_t pool_count(const struct pool *pool);
/* An array with an object for each set, as `sandboxctl status` shows it. */
struct json *pool_describe(const struct pool *pool);
