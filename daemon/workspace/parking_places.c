#include "daemon/workspace/parking_places.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

char *parking_places_path(const struct env *env, unsigned place)
{
    if (place == 0)
        return mem_printf("%s/parked", env->state_folder);
    autofree char *beside_socket = paths_parent(env->socket_path);
    autofree char *state = text_digest(env->state_folder);
    return mem_printf("%s/sandboxd-parked-%s", place == 1 ? beside_socket : "/dev/shm", state);
}

/* Anybody can make a folder of that name in a shared one. */
static bool is_private(const char *folder)
{
    struct stat info;
    return lstat(folder, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
           !(info.st_mode & (S_IRWXG | S_IRWXO));
}

char *parking_places_find(const struct env *env, unsigned place)
{
    autofree char *folder = parking_places_path(env, place);
    return place == 0 || is_private(folder) ? TAKE(folder) : NULL;
}

int parking_places_make(const struct env *env, unsigned place)
{
    autofree char *folder = parking_places_path(env, place);
    int result = file_make_folders(folder);
    return result < 0 || place == 0 || is_private(folder) ? result : -EACCES;
}

void parking_places_tidy(const struct env *env)
{
    for (unsigned place = 1; place < PARKING_PLACES; place++) {
        autofree char *folder = parking_places_find(env, place);
        if (folder)
            rmdir(folder);
    }
}
