#include "daemon/workspace/parking_places.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "daemon/config/host_folder.h"
#include "folder/beneath.h"

struct parking_places {
    char *folders[PARKING_PLACES]; /* as last found or made */
};

/* How the path of one of the other places starts. The rest is random. */
static char *path_prefix(const struct env *env, unsigned place)
{
    autofree char *beside_socket = paths_parent(env->socket_path);
    autofree char *state = text_digest(env->state_folder);
    return mem_printf("%s/" HOST_FOLDER_PARKED "%s",
                      place == 1 ? beside_socket : HOST_FOLDER_SHARED_MEMORY, state);
}

/* Anybody can make a folder with that prefix in a shared one. */
static bool is_private(const char *folder)
{
    struct stat info;
    return lstat(folder, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
           !(info.st_mode & (S_IRWXG | S_IRWXO));
}

static char *find_private(const char *prefix)
{
    autofree char *parent = paths_parent(prefix);
    DIR *listing = opendir(parent);
    if (!listing)
        return NULL;
    char *found = NULL;
    for (const struct dirent *entry; !found && (entry = beneath_next(listing));) {
        const char *rest = text_after(entry->d_name, beneath_name(prefix));
        autofree char *folder = rest ? mem_printf("%s%s", prefix, rest) : NULL;
        if (folder && is_private(folder))
            found = TAKE(folder);
    }
    closedir(listing);
    return found;
}

struct parking_places *parking_places_new(const struct env *env)
{
    struct parking_places *places = mem_alloc(sizeof *places);
    places->folders[0] = mem_printf("%s/parked", env->state_folder);
    for (unsigned place = 1; place < PARKING_PLACES; place++) {
        autofree char *prefix = path_prefix(env, place);
        places->folders[place] = find_private(prefix);
    }
    return places;
}

void parking_places_free(struct parking_places *places)
{
    for (unsigned place = 0; places && place < PARKING_PLACES; place++)
        free(places->folders[place]);
    free(places);
}

char *parking_places_find(const struct env *env, unsigned place)
{
    const char *folder = env->parking_places->folders[place];
    return place == 0 || (folder && is_private(folder)) ? mem_strdup(folder) : NULL;
}

char *parking_places_path(const struct env *env, unsigned place)
{
    char *folder = parking_places_find(env, place);
    return folder ? folder : path_prefix(env, place);
}

int parking_places_make(const struct env *env, unsigned place)
{
    autofree char *folder = parking_places_find(env, place);
    if (folder)
        return file_make_folders(folder);
    autofree char *prefix = path_prefix(env, place);
    autofree char *parent = paths_parent(prefix);
    autofree char *template = mem_printf("%s-XXXXXX", prefix);
    int result = file_make_folders(parent);
    if (result < 0 || !mkdtemp(template))
        return result < 0 ? result : -errno;
    mem_replace(&env->parking_places->folders[place], template);
    return 0;
}

void parking_places_tidy(const struct env *env)
{
    for (unsigned place = 1; place < PARKING_PLACES; place++) {
        autofree char *folder = parking_places_find(env, place);
        if (folder)
            rmdir(folder);
    }
}
