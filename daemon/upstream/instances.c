#include "daemon/upstream/instances.h"

#include "base/text.h"

struct member {
    TAILQ_ENTRY(member) link;
    const void *owner; /* NULL if it is shared */
    struct server *server;
};

struct fleet {
    struct server_site site;
    TAILQ_HEAD(, member) members;
};

struct fleet *fleet_new(const struct server_site *site)
{
    struct fleet *fleet = mem_alloc(sizeof *fleet);
    fleet->site = *site;
    TAILQ_INIT(&fleet->members);
    return fleet;
}

void fleet_free(struct fleet *fleet)
{
    free(fleet);
}

struct server_site *fleet_site(struct fleet *fleet)
{
    return &fleet->site;
}

/* The program may have been installed or moved since. Clients with other PATHs still share one. */
static bool is_same(const struct definition *known, const struct definition *wanted)
{
    return text_equal(known->identity, wanted->identity) &&
           (wanted->shared ? known->program || !wanted->program
                           : text_equal(known->program, wanted->program));
}

struct server *fleet_server(struct fleet *fleet, const void *session, int64_t id,
                            struct definition *definition)
{
    const void *owner = definition->shared ? NULL : session;
    LIST_EACH (struct member, member, &fleet->members)
        if (member->owner == owner && is_same(server_definition(member->server), definition))
            return member->server;

    struct member *member = mem_alloc(sizeof *member);
    member->owner = owner;
    member->server = server_new(&fleet->site, definition, owner ? id : 0);
    TAILQ_INSERT_TAIL(&fleet->members, member, link);
    return member->server;
}

void fleet_dismiss(struct fleet *fleet, const void *session)
{
    LIST_EACH_SAFE (struct member, member, &fleet->members) {
        if (member->owner == session) {
            TAILQ_REMOVE(&fleet->members, member, link);
            server_free(member->server);
            free(member);
        }
    }
}
