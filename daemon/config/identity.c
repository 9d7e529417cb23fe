#include "daemon/config/identity.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

#define ENTRY_MAX                                                                                  \
    MIB /* for an entry of the user database; a group's entry lists all its members                \
         */

int identity_of_peer(int socket, struct identity *identity)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    size = 0;
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size); /* fails, and gives the size */
    gid_t *groups = mem_alloc(size + sizeof *groups);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &size) < 0)
        size = 0;
    groups[0] = peer.gid;
    *identity = (struct identity){peer.uid, peer.pid, groups, size / sizeof *groups + 1};
    return 0;
}

void identity_free(struct identity *identity)
{
    free(TAKE(identity->groups));
}

bool identity_is_owner(const struct identity *identity)
{
    return identity->uid == geteuid();
}

bool identity_is_admin(const struct identity *identity)
{
    return identity_is_owner(identity) || identity->uid == 0;
}

/* Negative if there is no such user or group. */
static int64_t look_up(const char *name, bool is_group)
{
    if (*name && !name[strspn(name, "0123456789")])
        return strtoll(name, NULL, 10);
    autofree char *room = mem_alloc(ENTRY_MAX);
    struct group group_entry;
    struct group *group = NULL;
    struct passwd user_entry;
    struct passwd *user = NULL;
    if (is_group)
        getgrnam_r(name, &group_entry, room, ENTRY_MAX, &group);
    else
        getpwnam_r(name, &user_entry, room, ENTRY_MAX, &user);
    return group ? (int64_t)group->gr_gid : user ? (int64_t)user->pw_uid : -1;
}

struct json *identity_resolve(const struct json *users, struct error *err)
{
    autojson struct json *resolved = json_new_array();
    JSON_FOREACH (item, users) {
        const char *name = json_string(item);
        bool is_group = name[0] == '@';
        bool anyone = text_equal(name, "*");
        int64_t id = anyone ? 0 : look_up(name + is_group, is_group);
        if (id < 0) {
            error_set(err, ENOENT,
                      "users: there is no %s \"%.60s\"; write a name, a uid, @group or *",
                      is_group ? "group" : "user", name + is_group);
            return NULL;
        }
        json_set_int(json_append(resolved, json_new_object()),
                     anyone ? "anyone" : (is_group ? "gid" : "uid"), id);
    }
    return TAKE(resolved);
}

bool identity_is_listed(const struct identity *identity, const struct json *resolved)
{
    JSON_FOREACH (entry, resolved) {
        if (json_get(entry, "anyone") || json_get_int(entry, "uid", -1) == identity->uid)
            return true;
        for (size_t i = 0; i < identity->group_count; i++)
            if (json_get_int(entry, "gid", -1) == identity->groups[i])
                return true;
    }
    return false;
}
