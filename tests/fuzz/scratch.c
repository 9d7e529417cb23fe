/* The folder in which a target may write. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "folder/beneath.h"
#include "tests/fuzz/fuzz.h"

WRAP(realpath);

char *(*fuzz_instead_of_resolving)(const char *path);

static char folder[sizeof "/dev/shm/sandboxd-fuzz-XXXXXX"];

/* By descriptors, since a path in it may be longer than PATH_MAX. */
static void empty(int parent, const char *name)
{
    HOLDS(fchmodat(parent, name, 0700, 0) == 0);
    DIR *listing = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    HOLDS(listing);
    for (const struct dirent *entry; (entry = beneath_next(listing));) {
        if (unlinkat(dirfd(listing), entry->d_name, 0) == 0)
            continue;
        HOLDS(errno == EISDIR);
        empty(dirfd(listing), entry->d_name);
        HOLDS(unlinkat(dirfd(listing), entry->d_name, AT_REMOVEDIR) == 0);
    }
    closedir(listing);
}

void fuzz_empty_folder(void)
{
    empty(AT_FDCWD, fuzz_folder());
}

void fuzz_remove_folder(void)
{
    if (!*folder)
        return;
    fuzz_empty_folder();
    rmdir(folder);
    *folder = '\0';
}

const char *fuzz_folder(void)
{
    static const char *const templates[] = {"/dev/shm/sandboxd-fuzz-XXXXXX",
                                            "/tmp/sandboxd-fuzz-XXXXXX"};
    for (size_t i = 0; !*folder; i++) {
        HOLDS(i < COUNT_OF(templates));
        memcpy(folder, templates[i], strlen(templates[i]) + 1);
        if (!mkdtemp(folder))
            *folder = '\0';
    }
    return folder;
}

void fuzz_put_file(const char *name, const char *data, size_t size)
{
    autofree char *path = mem_printf("%s/%s", fuzz_folder(), name);
    autofree char *parent = beneath_parent(path);
    HOLDS(file_make_folders(parent) == 0);
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    HOLDS(fd >= 0 && file_write_all(fd, data, size) == 0);
}

void fuzz_set_path(const char *variable, const char *name)
{
    autofree char *path = mem_printf("%s/%s", fuzz_folder(), name);
    setenv(variable, path, true);
}

char *fake_realpath(const char *path, char *room)
{
    return fuzz_instead_of_resolving ? fuzz_instead_of_resolving(path) : real_realpath(path, room);
}

char *fuzz_resolve_inside(const char *path)
{
    autofree char *real = paths_within(path, folder) ? real_realpath(path, NULL) : NULL;
    return real && paths_within(real, folder) ? TAKE(real) : NULL;
}

static void drop_log(enum log_level level, const struct log_fields *fields, const char *message)
{
}

void fuzz_start_afresh(void)
{
    fuzz_empty_folder();
    clearenv();
    fuzz_set_path("HOME", "home");
    fuzz_set_path("PATH", "bin");
    fuzz_set_path("SANDBOXD_STATE_DIR", "state");
    signal(SIGPIPE, SIG_IGN);
    log_set_sink(drop_log);
}
