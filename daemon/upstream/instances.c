#include "daemon/upstream/instances.h"

#include "base/text.h"

struct member {
    TAILQ_ENTRY(member) link;
    const void *owner; /* NULL if it is shared */
    struct server *server;
};

struct instances {
    struct server_env env;
    TAILQ_HEAD(, member) members;
};

struct instances *instances_new(const struct server_env *env)
{
    struct instances *instances = mem_alloc(sizeof *instances);
    instances->env = *env;
    TAILQ_INIT(&instances->members);
    return instances;
}

void instances_free(struct instances *instances)
{
    free(instances);
}

struct server_env *instances_server_env(struct instances *instances)
{
    return &instances->env;
}

/* The program may have been installed or moved since. Clients with other PATHs still share one. */
static bool is_same(const struct definition *known, const struct definition *wanted)
{
    return text_equal(known->identity, wanted->identity) &&
           (wanted->shared ? known->program || !wanted->program
                           : text_equal(known->program, wanted->program));
}

struct server *instances_server(struct instances *instances, const void *session, int64_t id,
                                const struct transport_user *user, struct definition *definition)
{
    const void *owner = definition->shared ? NULL : session;
    LIST_EACH (struct member, member, &instances->members)
        if (member->owner == owner && is_same(server_definition(member->server), definition) &&
            (!definition->confinement || server_uid(member->server) == user->uid))
            return member->server;

    struct member *member = mem_alloc(sizeof *member);
    member->owner = owner;
    member->server = server_new(&instances->env, definition, user, owner ? id : 0);
    TAILQ_INSERT_TAIL(&instances->members, member, link);
    return member->server;
}

void instances_release(struct instances *instances, const void *session)
{
    LIST_EACH_SAFE (struct member, member, &instances->members) {
        if (member->owner == session) {
            TAILQ_REMOVE(&instances->members, member, link);
            server_free(member->server);
            free(member);
        }
    }
}
