/* An entry of a profile's "network.services": one origin and path, and the headers that the daemon
 * adds to requests for it. No error from here holds a header's value. */
#pragma once

#include "daemon/net/allowlist.h"

struct service {
    char *origin; /* as "https://example.com:443" */
    char *path;   /* with no slash at its end, so it may be empty */
    struct destination place;
    struct strv headers; /* each "Name: value" */
    struct strv secrets; /* the parts of those that code must not see */
};

/* The value of a ${VAR}, or NULL. */
typedef const char *service_variable(const void *context, const char *name);

/* Validates the setting. */
int service_check(const struct json *services, struct error *err);
/* For a valid setting: an object that has each service's variable under its name. */
struct json *service_variables(const struct json *services);

/* `entry` is valid. It has no headers yet. */
struct service *service_new(const struct json *entry);
int service_add_headers(struct service *service, const struct json *entry,
                        service_variable *variable, const void *context, struct error *err);
/* NULL is allowed. */
void service_free(struct service *service);

/* Where code should be sent when the response to `target` has this Location: a path if that is
 * within the service, and otherwise a whole URL. NULL if it is not valid. */
char *service_redirect(const struct service *service, const char *target, const char *location);
